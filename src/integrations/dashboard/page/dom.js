// All data enters the page through these functions. They only set text, so a name is never parsed as markup.

const byId = (id) => document.getElementById(id);

/** Sets a node's text only if it differs, so that the user's selection survives. */
function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

/** Clones a template, and returns its root and its `data-part` elements by name. */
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

/** Fills a list with tags. Each tag is an array of a label, a value and a CSS class. */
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
  // Overrides come first, and built-in defaults last.
  const rank = ({ overridden, origin }) => (overridden ? 0 : origin === "built in" ? 2 : 1);
  setList(view.settings, settings.toSorted((a, b) => rank(a) - rank(b)), (setting) => {
    const cells = [setting.name, setting.value, setting.origin].map((text) => element("td", "", text));
    return element("tr", ["overridden", "", "quiet"][rank(setting)], ...cells);
  });
}

/**
 * Makes `nodes` the children of `parent`. Moving a node loses its focus and selection, so this moves few nodes, and
 * never the focused one.
 */
function setChildren(parent, nodes) {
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
    // If one card has to move down, remove it and insert it later. Otherwise every card that passes it would have to
    // move.
    if (place?.nextElementSibling === node && nodes[index + 1] !== place && place !== children[focus]) {
      place.remove();
      place = node;
    }
    if (node === place) place = place.nextElementSibling;
    else parent.insertBefore(node, place);
  });
  for (const [sheet, top] of scrolled) if (sheet.scrollTop !== top) sheet.scrollTop = top;
}

/** Returns a map with a view for each item, by name. It reuses the views in `views` and creates the missing ones. */
function syncViews(views, items, create) {
  return new Map(items.map((item) => [item.name, views.get(item.name) ?? create(item)]));
}

