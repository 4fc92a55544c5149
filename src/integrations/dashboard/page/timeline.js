// The changes of circuits and settings, and the banners for settings that are refused or have no effect.

/** How many rows are shown until the user asks for the older ones. */
const ROWS_SHOWN = 50;

const CIRCUIT_MOVES = {
  open: ["opened", "open"],
  half_open: ["probing", "open"],
  closed: ["closed", "healthy"],
  forced_open: ["forced open", "open"],
  forced_closed: ["forced closed", "degraded"],
};

function timelineRow(change, commands) {
  const { at, kind, scope, subject, from, to, probes } = change;
  if (kind === "refused") return { at, state: "failing", title: "Settings refused", text: "", detail: change.reason };
  const title = scope === "name" ? subject : `${scope} ${subject}`.trim();
  if (kind === "quota") {
    const [text, state] = change.error === null ? ["Redis is back", "healthy"] : ["Redis is away", "degraded"];
    return { at, state, title, text, detail: change.error ?? "", scope, subject };
  }
  if (kind === "setting") {
    const edit = `${from === null ? "set" : `from ${from}`} to ${to ?? "unset"} by ${change.source}`;
    const detail = change.no_effect ? `${edit}, with no effect then: ${change.no_effect}` : edit;
    return { at, state: "setting", title, text: change.setting, detail, scope, subject };
  }
  const [text, state] = CIRCUIT_MOVES[to];
  const why = [change.rule && `Because ${change.rule}.`, change.error && `Latest error: ${change.error}`];
  const row = { at, state, title, text, detail: "", why: why.filter(Boolean).join(" "), scope, subject };
  if (commands.has(subject) && !hasBreaker(commands.get(subject))) {
    return { ...row, state: "idle", detail: "no effect, since it has no circuit breaker" };
  }
  if (probes) {
    return { ...row, detail: `${plural(probes.failed, "failed probe")}, the last at ${clock.format(probes.last)}` };
  }
  if (state !== "open" && change.open_since) return { ...row, detail: `after ${duration(at - change.open_since)}` };
  return row;
}

/** Returns the timeline's rows, newest first. */
function timelineRows({ started, changes, commands }) {
  const named = new Map(commands.map((command) => [command.name, command]));
  const start = { at: started, state: "started", title: "Service started", text: "", detail: "" };
  return [start, ...changes.map((change) => timelineRow(change, named))].reverse();
}

/**
 * Keeps the rows that affect all commands or these commands. If any row matches the filter, all rows with the same
 * subject are kept too.
 */
function relevantRows(rows, commands, matches) {
  const wanted = new Set(commands.flatMap((command) => ["name", "group", "pool"].map((of) => `${of}:${command[of]}`)));
  for (const { scope, subject, state, text } of rows) {
    if (scope && matches({ [scope]: subject, state: state === "open" ? state : null, text })) {
      wanted.add(`${scope}:${subject}`);
    }
  }
  return rows.filter(({ scope, subject }) => !scope || scope === "defaults" || wanted.has(`${scope}:${subject}`));
}

function drawTimeline(rows) {
  const drawnRows = hashParam("rows") === "all" ? rows : rows.slice(0, ROWS_SHOWN);
  byId("older").hidden = drawnRows.length === rows.length;
  setText(byId("older"), `Show ${amount(rows.length - drawnRows.length)} older`);
  setList(byId("timeline"), drawnRows, ({ at, state, title, text, detail, why = "" }) => {
    const time = element("time", "", clock.format(at));
    time.title = calendar.format(at);
    const notes = [element("small", "", detail), element("small", "why", why)];
    const what = element("span", "", element("b", "", title), ` ${text}`, ...notes);
    const row = element("li", "", time, what);
    row.dataset.state = state;
    return row;
  });
}

function drawNoEffect({ lines, count }) {
  byId("no-effect").hidden = count === 0;
  setText(byId("no-effect-count"), `${plural(count, "setting")} ${count === 1 ? "is" : "are"} not fully in effect`);
  const rest = count > lines.length ? [`And ${amount(count - lines.length)} more.`] : [];
  setList(byId("no-effect-lines"), [...lines, ...rest], (line) => element("li", "", line));
}

function drawRefusals(refusals) {
  setList(byId("refusals"), refusals, ({ at, reason }) => {
    const what = element("b", "", `Settings were refused at ${clock.format(at)}, and the last good ones are in force.`);
    return element("p", "banner", what, ` ${reason}`);
  });
}

