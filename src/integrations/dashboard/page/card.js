// One command's card. Every command keeps its history, but only cards near the screen are drawn.

const ACTION_TAGS = {
  retried: ["retries"],
  hedged: ["hedges"],
  stale_served: ["stale answers"],
  fallback_declined: ["fallback declined"],
  fallback_cancelled: ["fallback cancelled"],
  fallback_disabled: ["fallback switched off", "warning"],
  fallback_failure: ["fallback failed", "warning"],
  fallback_rejected: ["fallback rejected", "warning"],
  budget_spent: ["retry budget spent", "warning"],
  not_replayable: ["not replayable", "warning"],
  would_reject: ["would reject", "warning"],
  fault_injected: ["faults injected", "warning"],
};

const cardOf = new WeakMap();
const nearScreen = new IntersectionObserver(
  (entries) => {
    for (const { target, isIntersecting } of entries) {
      const card = cardOf.get(target);
      card.near = isIntersecting;
      if (isIntersecting) card.draw();
    }
  },
  { rootMargin: "400px" },
);

class Card {
  history = new History();
  view = instantiate("card");
  near = false;
  /** The values that the filter is matched against. */
  fields = {};
  /** The data as of the last `show`. It does not change while the page is paused. */
  #shown = null;

  constructor({ name }) {
    setText(this.view.name, name);
    this.view.name.addEventListener("click", () => toggle("filter", exactly("name", name)));
    this.view.cause.addEventListener("click", () => navigate("filter", exactly("name", this.view.cause.textContent)));
    this.view.details.addEventListener("toggle", () => this.draw());
    cardOf.set(this.view.root, this);
  }

  update(command, frame) {
    command.settings ??= this.command.settings;
    this.command = command;
    this.frame = frame;
    this.diagnosis = diagnose(command);
    this.history.add(command, frame);
  }

  /** Displays the data of the latest update. */
  show() {
    const { command, diagnosis, frame, view } = this;
    const { name, group, pool, circuit } = command;
    this.fields = { name, group, pool, state: diagnosis.state, circuit: hasBreaker(command) ? circuit : null };
    this.#shown = { command, diagnosis, frame, history: this.history.copy() };
    if (view.root.dataset.state !== diagnosis.state) view.root.dataset.state = diagnosis.state;
    setText(view.badge, diagnosis.badge);
    if (this.near) this.draw();
  }

  draw() {
    const { view } = this;
    const { command, diagnosis, frame, history } = this.#shown;
    setText(view.group, command.group ?? "");
    setText(view.notice, diagnosis.notice);
    setText(view.reason, diagnosis.reason);
    setText(view.impact, diagnosis.impact);
    setText(view.opened, command.opened ? `Opened because ${command.opened}.` : "");
    drawError(view, diagnosis.error);
    drawAdvice(view, command.advice ?? []);
    setText(view.rate, amount(history.rate()));
    setText(view.errors, percent(command.errors, command.judged));
    [view.p50, view.p90, view.p99].forEach((figure, at) => setText(figure, latency(command.latency[at])));

    const { paths, peak } = history.chart(view.chart.viewBox.baseVal);
    paths.forEach((path, band) => view.chart.children[band].setAttribute("d", path));
    const start = history.start(view.chart.viewBox.baseVal);
    view.start.setAttribute("d", start);
    const started = start ? ` · started ${clock.format(frame.started)}` : "";
    setText(view.span, `last ${duration(SLOTS * frame.period)}${started}`);
    setText(view.peak, peak > 0 ? `peak ${amount(peak)}/s` : "");
    setTags(view.outcomes, legend(command, history, BANDS.filter((_, band) => paths[band])));

    const trend = history.trend(view.trend.viewBox.baseVal);
    view.trend.firstElementChild.setAttribute("d", trend.path);
    setText(view.slowest, trend.peak > 0 ? `peak ${latency(trend.peak)}` : NONE);

    setBar(view.bar, command.permits, command.limit);
    setText(view.load, load(command));
    setTags(view.facts, facts(command));
    setSettings(view, command.settings);
  }
}

function drawError(view, error) {
  setText(view.error, error ? `Latest error, at ${clock.format(error.at)}: ${error.text}` : "");
  setText(view.cause, error?.caused_by ?? "");
  view.blame.hidden = !error?.caused_by;
}

function drawAdvice(view, advice) {
  const [suggestions, warnings] = [advice.filter((one) => one.suggests), advice.filter((one) => !one.suggests)];
  setText(view.warnings, warnings.map(({ text }) => text).join(" "));
  view.advice.hidden = suggestions.length === 0;
  setText(view.suggested, `Suggested: ${suggestions.map(({ suggests }) => suggests).join(", ")}`);
  setText(view.reasoning, suggestions.map(({ text }) => text).join("\n"));
}

/**
 * Returns the legend's tags: the counts in the window, and a zero for each band that appears only earlier in the
 * chart.
 */
function legend({ outcomes, window }, history, drawnBands) {
  const all = Object.entries(OUTCOMES);
  const counted = new Set(all.filter(([outcome]) => outcomes[outcome]).map(([, [, band]]) => band));
  const past = (outcome, band) => history.hasSeen(outcome) && drawnBands.includes(band) && !counted.has(band);
  const listed = all.filter(([outcome, [, band]]) => outcomes[outcome] || past(outcome, band));
  const tags = listed.map(([outcome, [label, band]]) => [label, amount(outcomes[outcome] ?? 0), band]);
  return [...tags, [`${tags.length ? "in" : "no calls in"} ${duration(window)}`, "", "note"]];
}

function load(command) {
  if (command.limit === null) return `${amount(command.in_flight)}, no limit`;
  const adaptive = isOn(command, "adaptive") ? " adaptive" : "";
  const waiting = command.waiting ? ` · ${amount(command.waiting)} waiting` : "";
  return `${amount(command.permits)} of ${amount(command.limit)}${adaptive}${waiting}`;
}

function facts(command) {
  const { outcomes, actions, callers, batch } = command;
  const [calls, served] = [outcomes, callers].map((counts) => sum(Object.values(counts)));
  const setting = (name) => settingOf(command, name);
  const tags = command.peak > 0 ? [["peak in flight", amount(command.peak)]] : [];
  if (isOn(command, "fallback")) tags.push(["fallback", percent(callers.fallback ?? 0, served)]);
  if (isOn(command, "cache") || isOn(command, "request_cache")) {
    tags.push(["cache", percent(outcomes.cache_hit ?? 0, calls)]);
  }
  if (isOn(command, "rate_limit")) {
    tags.push(["rate limit", `${setting("rate_limit.calls")} per ${setting("rate_limit.period")}`]);
  }
  if (command.poll_wait >= 1) tags.push(["p99 wait to be polled", latency(command.poll_wait)]);
  if (actions.collapsed) tags.push(["collapsed", amount(actions.collapsed)]);
  if (batch) tags.push(["batch size", `${amount(batch[0])}, max ${amount(batch[1])}`]);
  for (const [action, [label, style]] of Object.entries(ACTION_TAGS)) {
    if (actions[action]) tags.push([label, amount(actions[action]), style]);
  }
  if (command.pool !== null) tags.push(["pool", command.pool]);
  return tags;
}

