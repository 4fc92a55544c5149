// The connection, the controls, and the page as a whole.

const RETRY_AFTER = 1000;
/** The first frame has every setting, and can take long on a poor connection. */
const FIRST_FRAME_WITHIN = 30_000;
const byName = new Intl.Collator("en", { numeric: true }).compare;

/** What the latest frame said, and what the page shows. They differ while it is paused. */
const latest = { frame: null, cards: new Map(), changes: [] };
const shown = { cards: [], pools: new Map(), changes: [] };
let connection = "connecting";
let paused = false;

function receive(frame, isFirst) {
  latest.frame = frame;
  latest.cards = follow(latest.cards, frame.commands, (command) => new Card(command));
  for (const command of frame.commands) latest.cards.get(command.name).update(command, frame);
  latest.changes = [...(isFirst ? [] : latest.changes), ...frame.changes].slice(-CHANGES_KEPT);
  if (!paused) show();
}

function show() {
  const { frame, changes } = latest;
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
  for (const pool of frame.pools) drawPool(pools.get(pool.name), pool);
  Object.assign(shown, { cards, pools, changes });
  summarise(frame, cards);
  applyFilter();
}

/** A button for each state, which filters by it. */
const tallies = STATES.map((state) => {
  const tally = element("button", "badge");
  tally.dataset.state = state;
  tally.hidden = true;
  tally.addEventListener("click", () => setFilter(byId("filter").value === state ? "" : state));
  return tally;
});

function summarise({ title }, cards) {
  for (const tally of tallies) {
    const count = cards.filter((card) => card.diagnosis.state === tally.dataset.state).length;
    tally.hidden = count === 0;
    setText(tally, `${count} ${tally.dataset.state}`);
  }
  setText(byId("rate"), cards.length ? `${amount(sum(cards.map((card) => card.history.rate())))} calls/s` : "");
  setText(byId("title"), title ?? "Circuits");
  const worst = tallies.slice(0, 2).filter((tally) => !tally.hidden);
  document.title = [...worst.map((tally) => tally.textContent), title ?? "Circuits"].join(" · ");
}

function setFilter(text) {
  if (byId("filter").value !== text) byId("filter").value = text;
  remember("filter", text);
  applyFilter();
}

function applyFilter() {
  const words = byId("filter").value.toLowerCase().split(/\s+/);
  const matches = (text) => words.every((word) => text.toLowerCase().includes(word));
  const cards = shown.cards.filter((card) => matches(card.text));
  arrange(byId("cards"), cards.map((card) => card.view.root));
  byId("no-commands").hidden = shown.cards.length > 0 || latest.frame === null;
  byId("no-match").hidden = cards.length > 0 || shown.cards.length === 0;

  const used = new Set(cards.map((card) => card.command.pool));
  const pools = [...shown.pools].filter(([name]) => matches(name) || used.has(name)).map(([, view]) => view.root);
  pools.sort((a, b) => STATES.indexOf(a.dataset.state) - STATES.indexOf(b.dataset.state));
  arrange(byId("pools"), pools);
  byId("pool-section").hidden = pools.length === 0;

  const names = new Set(cards.map((card) => card.command.name));
  drawTimeline(shown.changes, ({ subject, text }) => names.has(subject) || matches(`${subject}\n${text}`));
}

function showConnection() {
  const state = connection === "live" && paused ? "paused" : connection;
  byId("connection").dataset.state = document.body.dataset.connection = state;
  setText(byId("connection"), { connecting: "Connecting", live: "Live", paused: "Paused", lost: "Offline" }[state]);
  byId("lost").hidden = connection !== "lost";
}

function connect() {
  const source = new EventSource("?events");
  let isFirst = true;
  let watchdog;
  const lose = (why) => {
    source.close();
    clearTimeout(watchdog);
    const stale = latest.frame ? ` These figures are from ${clock.format(latest.frame.at)}.` : "";
    setText(byId("lost"), `${why}${stale} Reconnecting…`);
    document.title = `Offline · ${byId("title").textContent}`;
    connection = "lost";
    showConnection();
    setTimeout(connect, RETRY_AFTER);
  };
  // A connection that has silently died raises no error.
  const watch = (patience) => {
    clearTimeout(watchdog);
    watchdog = setTimeout(() => lose("The service has stopped sending."), patience);
  };
  watch(FIRST_FRAME_WITHIN);
  source.onerror = () => {
    const refused = source.readyState === EventSource.CLOSED && isFirst;
    const why = "too many viewers, an expired login, or the service is down";
    lose(refused ? `The stream was refused: ${why}.` : "Connection lost.");
  };
  source.onmessage = ({ data }) => {
    const frame = JSON.parse(data);
    watch(3 * frame.period + 3000);
    connection = "live";
    showConnection();
    receive(frame, isFirst);
    isFirst = false;
  };
}

/** The filter and the theme live in the address, so that a reload keeps them and a link shares them. */
const remembered = new URLSearchParams(location.hash.slice(1));

function remember(key, value) {
  if (value) remembered.set(key, value);
  else remembered.delete(key);
  history.replaceState(null, "", `#${remembered}`);
}

const prefersDark = matchMedia("(prefers-color-scheme: dark)");

function applyTheme() {
  const dark = remembered.has("theme") ? remembered.get("theme") === "dark" : prefersDark.matches;
  document.documentElement.dataset.theme = dark ? "dark" : "light";
  setText(byId("theme"), dark ? "Light" : "Dark");
}

prefersDark.addEventListener("change", applyTheme);
byId("theme").addEventListener("click", () => {
  remember("theme", document.documentElement.dataset.theme === "dark" ? "light" : "dark");
  applyTheme();
});
byId("pause").addEventListener("click", () => {
  paused = !paused;
  setText(byId("pause"), paused ? "Resume" : "Pause");
  showConnection();
  if (!paused && latest.frame) show();
});
byId("filter").value = remembered.get("filter") ?? "";
byId("filter").addEventListener("input", ({ target }) => setFilter(target.value));
byId("summary").prepend(...tallies);

applyTheme();
connect();
