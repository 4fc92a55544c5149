// The thread pools and the timeline.

/** As many changes as a registry keeps, and as many rows as are worth reading. */
const CHANGES_KEPT = 256;
const CHANGES_SHOWN = 50;

const CIRCUIT_MOVES = {
  open: ["opened", "open"],
  half_open: ["probing", "degraded"],
  closed: ["closed", "healthy"],
  forced_open: ["forced open", "open"],
  forced_closed: ["forced closed", "degraded"],
};

function createPool({ name }) {
  const view = instantiate("pool");
  setText(view.name, name);
  view.details.addEventListener("toggle", () => setSettings(view, view.pool.settings));
  return view;
}

function poolState({ rejected, abandoned, active, max_threads, started }) {
  if (rejected > 0) return ["failing", "Rejecting"];
  if (active >= max_threads) return ["degraded", "All threads busy"];
  if (abandoned > 0) return ["degraded", "Holding abandoned jobs"];
  return started + active > 0 ? ["healthy", "Has room"] : ["idle", "Idle"];
}

function drawPool(view, pool) {
  const [state, badge] = poolState(pool);
  view.pool = pool;
  view.root.dataset.state = state;
  setText(view.badge, badge);
  setBar(view.threadBar, pool.active, pool.max_threads);
  setText(view.threads, `${amount(pool.active)} of ${amount(pool.max_threads)}`);
  view.queueGauge.hidden = pool.max_queued + pool.queued === 0;
  setBar(view.queueBar, pool.queued, pool.max_queued);
  setText(view.queue, `${amount(pool.queued)} of ${amount(pool.max_queued)}`);
  const facts = [
    ["jobs/s", amount((pool.started * 1000) / pool.window)],
    ["p99 wait", latency(pool.queue_time[2])],
    ["p99 run", latency(pool.run_time[2])],
  ];
  if (pool.rejected) facts.push(["rejected", amount(pool.rejected), "warning"]);
  if (pool.abandoned) facts.push(["abandoned", amount(pool.abandoned), "warning"]);
  setTags(view.facts, facts);
  setSettings(view, pool.settings);
}

/** Newest first. The probes of one outage are one row, or they would crowd out what began it. */
function timelineRows(changes) {
  const rows = [];
  const outages = new Map();
  for (const change of changes) {
    const { at, kind, subject, from, to } = change;
    if (kind === "refused") {
      rows.push({ at, state: "failing", subject: "Settings refused", text: "", detail: change.reason });
    } else if (kind === "setting") {
      const detail = `${from === null ? "set" : `from ${from}`} to ${to ?? "unset"} by ${change.source}`;
      rows.push({ at, state: "setting", subject, text: change.setting, detail });
    } else if (from === "half_open" && to === "open" && outages.has(subject)) {
      const outage = outages.get(subject);
      outage.detail = `${plural(++outage.probes, "failed probe")}, the last at ${clock.format(at)}`;
    } else if (!(to === "half_open" && outages.has(subject))) {
      const [text, state] = CIRCUIT_MOVES[to];
      const began = to === "closed" ? outages.get(subject)?.at : undefined;
      const row = { at, state, subject, text, detail: began ? `after ${duration(at - began)}` : "", probes: 0 };
      rows.push(row);
      if (to === "open") outages.set(subject, row);
      else outages.delete(subject);
    }
  }
  return rows.reverse();
}

function drawTimeline(changes, matches) {
  const rows = timelineRows(changes).filter(matches);
  byId("no-changes").hidden = rows.length > 0;
  setList(byId("timeline"), rows.slice(0, CHANGES_SHOWN), ({ at, state, subject, text, detail }) => {
    const time = element("time", "", clock.format(at));
    time.title = calendar.format(at);
    const what = element("span", "", element("b", "", subject), ` ${text}`, element("small", "", detail));
    const row = element("li", "", time, what);
    row.dataset.state = state;
    return row;
  });
}

