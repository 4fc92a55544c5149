// Decides how healthy a command is, and explains why in words.

/** The states, worst first. Each has its own shape in the style sheet. */
const STATES = ["open", "failing", "degraded", "pending", "healthy", "idle"];

/** A command is failing or degraded when at least this fraction of its calls is in trouble. */
const FAILING = 0.25;
const DEGRADED = 0.02;

const FAULTS = ["failure", "timeout"];
const REJECTIONS = ["semaphore_full", "pool_full", "rate_limited"];

/** The verb and object that describe each thing that a caller can receive instead of an answer. */
const RECEIVED = {
  error: ["get", "an error"],
  nothing: ["give", "up waiting"],
  fallback: ["get", "the fallback"],
  stale: ["get", "a stale answer"],
  bad_request: ["get", "a bad-request error"],
};

const settingOf = (command, name) => command.settings.find((setting) => setting.name === name)?.value;
const isOn = (command, layer) => settingOf(command, `${layer}.enabled`) === "true";
const hasBreaker = (command) => settingOf(command, "breaker.enabled") !== undefined;
const countOf = (counts, names) => sum(names.map((name) => counts[name] ?? 0));

/** Counts the calls that were cancelled while an answer was overdue. Attempts that lost to a hedge do not count. */
function cutShort({ outcomes, callers, kept_waiting }) {
  const unanswered = countOf(callers, ["nothing", "error", "fallback", "stale"]);
  return kept_waiting ? Math.min(outcomes.cancelled ?? 0, unanswered) : 0;
}

function diagnose(command) {
  const { circuit, outcomes, callers } = command;
  const [calls, served] = [outcomes, callers].map((counts) => sum(Object.values(counts)));
  const share = (part, all) => (all ? (part ?? 0) / all : 0);
  // A few callers always leave. If many leave after an unusually long wait, the service hangs, even if the breaker
  // has not noticed.
  const left = share(cutShort(command), served);
  // Rejections, and the errors that they cause in enclosing commands, count here even though the breaker ignores
  // them.
  const trouble = Math.max(
    share(command.errors, command.judged),
    share(countOf(outcomes, REJECTIONS), calls),
    command.has_recovered ? 0 : share(callers.error, served),
    left >= FAILING ? left : 0,
  );

  let state = "healthy";
  if (["open", "half_open", "forced_open"].includes(circuit)) state = "open";
  else if (trouble >= FAILING) state = "failing";
  else if (Math.max(trouble, share(command.slow, command.judged)) >= DEGRADED) state = "degraded";
  // These are hung calls or long streams. In both cases the command must not look idle.
  else if (calls === 0 && command.in_flight > 0) state = "pending";
  else if (calls === 0) state = "idle";

  const sick = ["open", "failing", "degraded"].includes(state);
  const reasons = sick ? causes(command, calls) : [];
  if (state === "pending") reasons.push(`${plural(command.in_flight, "call")} in flight, and none has ended lately.`);
  if (circuit === "forced_open") reasons.unshift("Held open by hand or by a setting.");
  else if (state === "open" && settingOf(command, "breaker.observe_only") === "true") {
    reasons.push("Observe only, so calls still go through.");
  } else if (state === "open" && reasons.length === 0) reasons.push("Calls are rejected until a probe passes.");

  const isErrorCurrent = countOf(outcomes, FAULTS) > 0 || command.errors > 0 || command.opened;
  const error = sick && isErrorCurrent ? command.latest_error : null;
  const notice = noEffectNotice(command);
  // The rank is coarse, so that cards do not swap places with every update.
  const rank = STATES.indexOf(state) * 10 - (state === "failing" ? Math.floor(trouble * 4) : 0) - (notice ? 1 : 0);
  const words = { reason: reasons.join(" "), badge: badge(command, state), impact: sick ? impact(callers, served) : "" };
  return { state, rank, notice, error, ...words };
}

/** Ranks each command ahead of the commands that fail because of it. */
function rankCausesFirst(cards) {
  for (const card of cards.values()) {
    // The chain of causes can be a cycle.
    const seen = new Set([card]);
    for (let effect = card, cause; (cause = cards.get(effect.diagnosis.error?.caused_by)); effect = cause) {
      if (seen.has(cause)) break;
      seen.add(cause);
      cause.diagnosis.rank = Math.min(cause.diagnosis.rank, effect.diagnosis.rank - 0.01);
    }
  }
}

/** Returns a notice if the circuit was opened or forced, but has no effect because the breaker is missing or off. */
function noEffectNotice(command) {
  const wanted = command.circuit_without_effect;
  if (wanted) {
    const act = { forced_open: "Forcing it open", forced_closed: "Forcing it closed" }[wanted] ?? "Opening it";
    return `${act} has no effect: this command has no circuit breaker.`;
  }
  const isIgnored = !isOn(command, "breaker") && settingOf(command, "breaker.force_open") === "true";
  return isIgnored ? "Forcing it open has no effect: its circuit breaker is switched off." : "";
}

function badge(command, state) {
  const { circuit, next_probe_in } = command;
  if (!hasBreaker(command)) return `No breaker · ${state}`;
  switch (circuit) {
    case "open":
      return `Open · probe ${next_probe_in > 0 ? `in ${duration(Math.ceil(next_probe_in / 1000) * 1000)}` : "due"}`;
    case "half_open":
      return "Half open · probing";
    case "forced_open":
      return "Forced open";
    default:
      return `${circuit === "closed" ? "Closed" : "Forced closed"} · ${state}`;
  }
}

/** Returns a sentence for each of the one or two most frequent kinds of trouble. */
function causes(command, calls) {
  const { outcomes } = command;
  const tried = calls - countOf(outcomes, ["circuit_open", "cache_hit"]);
  const share = (count) => {
    if (count >= tried) return outcomes.circuit_open ? "Every call let through" : "Every call";
    return tried < 20 ? `${count} of ${tried} calls` : `${percent(count, tried)} of calls`;
  };
  // Do not quote a setting that has just changed, because these calls ran with its old value. An adaptive limit
  // changes all the time.
  const unlessEdited = (name, value) => (command.edited.includes(name) ? null : value);
  const limit = isOn(command, "adaptive") ? null : unlessEdited("semaphore.limit", command.limit);
  const pool = unlessEdited("thread_pool.name", command.pool);
  const slow = unlessEdited("breaker.slow_call", settingOf(command, "breaker.slow_call"));
  const kinds = [
    [outcomes.failure, "failed"],
    [outcomes.timeout, `timed out${command.timed_out_after ? ` after ${command.timed_out_after}` : ""}`],
    [outcomes.semaphore_full, `hit the limit${limit ? ` of ${amount(limit)} at once` : ""}`],
    [outcomes.pool_full, `found ${pool ? `pool ${pool}` : "the pool"} full`],
    [outcomes.rate_limited, "hit the rate limit"],
    [cutShort(command), `had no answer when the caller gave up, after up to ${latency(command.kept_waiting ?? null)}`],
    [command.slow, slow ? `took over ${slow}` : "took too long"],
  ];
  const largest = kinds.filter(([count]) => count > 0).sort(([a], [b]) => b - a);
  const frequent = largest.slice(0, 2).filter(([count]) => count * 10 >= largest[0][0]);
  return frequent.map(([count, what]) => `${share(count)} ${what}.`);
}

/** Describes what callers received, worst first. */
function impact(callers, served) {
  const kinds = Object.entries(RECEIVED).filter(([kind]) => callers[kind]);
  const sentences = kinds.map(([kind, [verb, what]]) => {
    if (callers[kind] === served) return `Every caller ${verb}s ${what}.`;
    return `${percent(callers[kind], served)} of callers ${verb} ${what}.`;
  });
  return sentences.join(" ") || (served ? "Every caller gets an answer." : "");
}
