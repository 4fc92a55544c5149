// The controls, and the page as a whole.

const CONNECTIONS = { connecting: "Connecting", live: "Live", paused: "Paused", lost: "Offline" };
const byName = new Intl.Collator("en", { numeric: true }).compare;
const prefersDark = matchMedia("(prefers-color-scheme: dark)");

/** The data of the latest frame, and the data on screen. They differ while the page is paused. */
const latest = { frame: null, cards: new Map() };
const shown = { frame: null, cards: [], pools: new Map(), rows: [] };
/** Why the stream was lost, or null while it is connected. */
let lost = null;
/** Whether a frame has come since the tab was last brought to the front. */
let isCurrent = false;
let paused = false;

function receive(frame) {
  for (const owner of [...frame.commands, ...frame.pools]) {
    owner.settings &&= owner.settings.map((position) => frame.settings[position]);
  }
  frame.changes ??= latest.frame.changes;
  latest.cards = syncViews(latest.cards, frame.commands, (command) => new Card(command));
  for (const command of frame.commands) latest.cards.get(command.name).update(command, frame);
  rankCausesFirst(latest.cards);
  latest.frame = frame;
  [lost, isCurrent] = [null, true];
  if (!paused || !shown.frame) show();
  showStatus();
}

function show() {
  const { frame } = latest;
  const cards = [...latest.cards.values()];
  cards.sort((a, b) => a.diagnosis.rank - b.diagnosis.rank || byName(a.command.name, b.command.name));
  for (const card of shown.cards) {
    if (latest.cards.get(card.command.name) !== card) nearScreen.unobserve(card.view.root);
  }
  for (const card of cards) {
    card.show();
    nearScreen.observe(card.view.root);
  }
  const pools = syncViews(shown.pools, frame.pools, createPool);
  for (const pool of frame.pools) drawPool(pools.get(pool.name), pool, frame);
  Object.assign(shown, { frame, cards, pools, rows: timelineRows(frame) });
  setText(byId("title"), frame.title ?? "Circuits");
  setText(byId("rate"), cards.length ? `${amount(sum(cards.map((card) => card.history.rate())))} calls/s` : "");
  drawRefusals(frame.refusals);
  drawNoEffect(frame.no_effect);
  applyFilter();
}

/** A button for each state, which filters by it. */
const stateButtons = STATES.map((state) => {
  const button = element("button", "badge");
  button.dataset.state = state;
  button.addEventListener("click", () => toggle("filter", exactly("state", state)));
  return button;
});

const countIn = (state) => shown.cards.filter((card) => card.fields.state === state).length;

function applyFilter() {
  for (const button of stateButtons) {
    const { state } = button.dataset;
    const [count, isPressed] = [countIn(state), hashParam("filter") === exactly("state", state)];
    button.hidden = count === 0 && !isPressed;
    button.setAttribute("aria-pressed", isPressed);
    setText(button, `${count} ${state}`);
  }

  const matches = parseFilter(hashParam("filter"));
  const cards = shown.cards.filter((card) => matches(card.fields));
  setChildren(byId("cards"), cards.map((card) => card.view.root));
  byId("no-commands").hidden = shown.cards.length > 0 || shown.frame === null;
  byId("no-match").hidden = cards.length > 0 || shown.cards.length === 0;

  const used = new Set(cards.map((card) => card.fields.pool));
  const pools = [...shown.pools].filter(([pool]) => matches({ pool }) || used.has(pool)).map(([, view]) => view.root);
  pools.sort((a, b) => STATES.indexOf(a.dataset.state) - STATES.indexOf(b.dataset.state));
  setChildren(byId("pools"), pools);
  byId("pool-section").hidden = pools.length === 0;

  drawTimeline(relevantRows(shown.rows, cards.map((card) => card.fields), matches));
}

/** Shows the connection's state in the header, the banner and the tab's title. */
function showStatus() {
  const state = lost ? "lost" : !isCurrent ? "connecting" : paused ? "paused" : "live";
  byId("connection").dataset.state = document.body.dataset.connection = state;
  setText(byId("connection"), CONNECTIONS[state]);

  const stale = shown.frame ? ` These figures are from ${clock.format(shown.frame.at)}.` : "";
  byId("lost").hidden = !lost;
  setText(byId("lost"), lost ? `${lost}${stale} Reconnecting…` : "");

  const worst = STATES.slice(0, 2).filter(countIn).map((state) => `${countIn(state)} ${state}`);
  document.title = [...(state === "live" ? worst : [CONNECTIONS[state]]), byId("title").textContent].join(" · ");
}

function applyHash() {
  const dark = hashParam("theme") ? hashParam("theme") === "dark" : prefersDark.matches;
  document.documentElement.dataset.theme = dark ? "dark" : "light";
  setText(byId("theme"), dark ? "Light" : "Dark");
  document.body.dataset.view = hashParam("view");
  setText(byId("view"), hashParam("view") === "timeline" ? "Commands" : "Timeline");
  if (byId("filter").value !== hashParam("filter")) byId("filter").value = hashParam("filter");
  applyFilter();
}

addEventListener("hashchange", applyHash);
document.addEventListener("visibilitychange", () => {
  isCurrent &&= document.hidden;
  showStatus();
});
prefersDark.addEventListener("change", applyHash);
byId("filter").addEventListener("input", ({ target }) => navigate("filter", target.value, true));
byId("older").addEventListener("click", () => navigate("rows", "all"));
byId("view").addEventListener("click", () => {
  toggle("view", "timeline");
  scrollTo(0, 0);
});
byId("theme").addEventListener("click", () => {
  navigate("theme", document.documentElement.dataset.theme === "dark" ? "light" : "dark");
});
byId("pause").addEventListener("click", () => {
  paused = !paused;
  setText(byId("pause"), paused ? "Resume" : "Pause");
  if (!paused && latest.frame) show();
  showStatus();
});
byId("summary").prepend(...stateButtons);

applyHash();
subscribe(receive, (why) => {
  lost = why;
  showStatus();
});
