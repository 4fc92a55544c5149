// The controls, and the page as a whole.

const CONNECTIONS = { connecting: "Connecting", live: "Live", paused: "Paused", lost: "Offline" };
const byName = new Intl.Collator("en", { numeric: true }).compare;
const prefersDark = matchMedia("(prefers-color-scheme: dark)");

/** What the latest frame said, and what the page shows. They differ while it is paused. */
const latest = { frame: null, cards: new Map() };
const shown = { frame: null, cards: [], pools: new Map(), rows: [] };
/** Why the stream was lost, for as long as it is. */
let lost = null;
/** Whether a frame has come since the tab was last brought to the front. */
let isCurrent = false;
let paused = false;

function receive(frame) {
  for (const owner of [...frame.commands, ...frame.pools]) {
    owner.settings &&= owner.settings.map((position) => frame.settings[position]);
  }
  frame.changes ??= latest.frame.changes;
  latest.cards = follow(latest.cards, frame.commands, (command) => new Card(command));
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
  const pools = follow(shown.pools, frame.pools, createPool);
  for (const pool of frame.pools) drawPool(pools.get(pool.name), pool, frame);
  Object.assign(shown, { frame, cards, pools, rows: timelineRows(frame) });
  setText(byId("title"), frame.title ?? "Circuits");
  setText(byId("rate"), cards.length ? `${amount(sum(cards.map((card) => card.history.rate())))} calls/s` : "");
  drawRefusals(frame.refusals);
  drawNoEffect(frame.no_effect);
  applyFilter();
}

/** A button for each state, which filters by it. */
const tallies = STATES.map((state) => {
  const tally = element("button", "badge");
  tally.dataset.state = state;
  tally.addEventListener("click", () => toggle("filter", exactly("state", state)));
  return tally;
});

const countIn = (state) => shown.cards.filter((card) => card.fields.state === state).length;

function applyFilter() {
  for (const tally of tallies) {
    const { state } = tally.dataset;
    const [count, isPressed] = [countIn(state), addressed("filter") === exactly("state", state)];
    tally.hidden = count === 0 && !isPressed;
    tally.setAttribute("aria-pressed", isPressed);
    setText(tally, `${count} ${state}`);
  }

  const matches = parseFilter(addressed("filter"));
  const cards = shown.cards.filter((card) => matches(card.fields));
  arrange(byId("cards"), cards.map((card) => card.view.root));
  byId("no-commands").hidden = shown.cards.length > 0 || shown.frame === null;
  byId("no-match").hidden = cards.length > 0 || shown.cards.length === 0;

  const used = new Set(cards.map((card) => card.fields.pool));
  const pools = [...shown.pools].filter(([pool]) => matches({ pool }) || used.has(pool)).map(([, view]) => view.root);
  pools.sort((a, b) => STATES.indexOf(a.dataset.state) - STATES.indexOf(b.dataset.state));
  arrange(byId("pools"), pools);
  byId("pool-section").hidden = pools.length === 0;

  drawTimeline(relevantRows(shown.rows, cards.map((card) => card.fields), matches));
}

/** The connection's state, in the header, the banner and the tab's title. */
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

function followAddress() {
  const dark = addressed("theme") ? addressed("theme") === "dark" : prefersDark.matches;
  document.documentElement.dataset.theme = dark ? "dark" : "light";
  setText(byId("theme"), dark ? "Light" : "Dark");
  document.body.dataset.view = addressed("view");
  setText(byId("view"), addressed("view") === "timeline" ? "Commands" : "Timeline");
  if (byId("filter").value !== addressed("filter")) byId("filter").value = addressed("filter");
  applyFilter();
}

addEventListener("hashchange", followAddress);
document.addEventListener("visibilitychange", () => {
  isCurrent &&= document.hidden;
  showStatus();
});
prefersDark.addEventListener("change", followAddress);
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
byId("summary").prepend(...tallies);

followAddress();
subscribe(receive, (why) => {
  lost = why;
  showStatus();
});
