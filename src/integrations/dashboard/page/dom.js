// The only ways that data gets into the page. All of them set text, so a name is never markup.

const byId = (id) => document.getElementById(id);

/** Leaves unchanged text alone, so that a selection in it survives. */
function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

/** A copy of a template, and its `data-part` elements by name. */
function instantiate(id) {
  const root = byId(id).content.firstElementChild.cloneNode(true);
  const parts = [...root.querySelectorAll("[data-part]")].map((part) => [part.dataset.part, part]);
  return { root, ...Object.fromEntries(parts) };
}

const drawn = new WeakMap();

/** Gives `parent` a child for each item, unless it shows these items already. */
function setList(parent, items, build) {
  const key = JSON.stringify(items);
  if (drawn.get(parent) === key) return;
  drawn.set(parent, key);
  parent.replaceChildren(...items.map(build));
}

/** Each tag is a label, a value and a class. */
function setTags(list, tags) {
  setList(list, tags, ([label, value, style = ""]) => element("li", style, `${label} `, element("b", "", value)));
}

function setBar(bar, used, limit) {
  bar.firstElementChild.style.width = `${limit ? Math.min(100, (used * 100) / limit) : 0}%`;
  bar.classList.toggle("full", limit > 0 && used >= limit);
  bar.classList.toggle("unlimited", !limit);
}

function setSettings(view, settings) {
  const overridden = settings.filter((setting) => setting.overridden).length;
  setText(view.summary, overridden ? `Settings · ${overridden} overridden` : "Settings");
  view.summary.classList.toggle("overridden", overridden > 0);
  if (!view.details.open) return;
  // What somebody chose comes first.
  const rank = ({ overridden, origin }) => (overridden ? 0 : origin === "built in" ? 2 : 1);
  setList(view.settings, settings.toSorted((a, b) => rank(a) - rank(b)), (setting) => {
    const cells = [setting.name, setting.value, setting.origin].map((text) => element("td", "", text));
    return element("tr", ["overridden", "", "quiet"][rank(setting)], ...cells);
  });
}

/** Makes `nodes` the children of `parent`. A move loses focus and selection, so few move, and not the focused one. */
function arrange(parent, nodes) {
  const children = [...parent.children];
  const positions = new Map(nodes.map((node, index) => [node, index]));
  const focus = children.findIndex((child) => positions.has(child) && child.contains(document.activeElement));
  const scrolled = [...parent.querySelectorAll("details[open] .sheet")].map((sheet) => [sheet, sheet.scrollTop]);
  children.forEach((child, index) => {
    const passesFocus = index < focus && positions.get(child) > positions.get(children[focus]);
    if (passesFocus || !positions.has(child)) child.remove();
  });
  let place = parent.firstElementChild;
  nodes.forEach((node, index) => {
    // One card that has become healthier waits for its turn, where all the others would have to pass it.
    if (place?.nextElementSibling === node && nodes[index + 1] !== place && place !== children[focus]) {
      place.remove();
      place = node;
    }
    if (node === place) place = place.nextElementSibling;
    else parent.insertBefore(node, place);
  });
  for (const [sheet, top] of scrolled) if (sheet.scrollTop !== top) sheet.scrollTop = top;
}

/** Has `views` follow `items` by name: keeps the known, creates the new and forgets the rest. */
function follow(views, items, create) {
  return new Map(items.map((item) => [item.name, views.get(item.name) ?? create(item)]));
}

