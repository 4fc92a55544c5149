// How sick a command is, and why, in words.

/** Sickest first. Each has a shape of its own in the style sheet. */
const STATES = ["open", "failing", "degraded", "pending", "healthy", "idle"];

/** The shares of calls in trouble from which a command is failing or degraded. */
const FAILING = 0.25;
const DEGRADED = 0.02;

const FAULTS = ["failure", "timeout"];
const REJECTIONS = ["semaphore_full", "pool_full", "rate_limited"];

const settingOf = (command, name) => command.settings.find((setting) => setting.name === name)?.value;
const isOn = (command, layer) => settingOf(command, `${layer}.enabled`) === "true";
const hasBreaker = (command) => settingOf(command, "breaker.enabled") !== undefined;
const countOf = (counts, names) => sum(names.map((name) => counts[name] ?? 0));

function diagnose(command) {
  const { outcomes } = command;
  const circuit = hasBreaker(command) ? command.circuit : "closed";
  const calls = sum(Object.values(outcomes));
  // Rejections are trouble also where the breaker is told to overlook them.
  const trouble = Math.max(
    command.judged ? command.errors / command.judged : 0,
    calls ? countOf(outcomes, REJECTIONS) / calls : 0,
  );
  const slow = command.judged ? command.slow / command.judged : 0;

  let state = "healthy";
  if (["open", "half_open", "forced_open"].includes(circuit)) state = "open";
  else if (trouble >= FAILING) state = "failing";
  else if (Math.max(trouble, slow) >= DEGRADED) state = "degraded";
  // Hung calls or long streams. Either way, they must not pass for silence.
  else if (calls === 0 && command.in_flight > 0) state = "pending";
  else if (calls === 0) state = "idle";

  const sick = ["open", "failing", "degraded"].includes(state);
  const reasons = sick ? causes(command, calls) : [];
  if (state === "pending") reasons.push(`${plural(command.in_flight, "call")} in flight, and none has ended lately.`);
  if (circuit === "forced_open") reasons.unshift("Held open by hand or by a setting.");
  else if (state === "open" && settingOf(command, "breaker.observe_only") === "true") {
    reasons.push("Observe only, so calls still go through.");
  } else if (state === "open" && reasons.length === 0) reasons.push("Calls are rejected until a probe passes.");

  const notice = unheeded(command);
  // Coarse, so that cards do not swap places with every update.
  const rank = STATES.indexOf(state) * 10 - (state === "failing" ? Math.floor(trouble * 4) : 0) - (notice ? 1 : 0);
  const reason = reasons.join(" ");
  return { state, rank, notice, reason, badge: badge(command, state), impact: sick ? impact(command, calls) : "" };
}

/** Says so if somebody has opened or forced a circuit that no call passes through. */
function unheeded(command) {
  if (!hasBreaker(command) && command.circuit !== "closed") {
    const act = { forced_open: "Forcing it open", forced_closed: "Forcing it closed" }[command.circuit] ?? "Opening it";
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

/** The two largest kinds of trouble. */
function causes(command, calls) {
  const { outcomes } = command;
  const tried = calls - countOf(outcomes, ["circuit_open", "cache_hit"]);
  const share = (count) => {
    if (count >= tried) return outcomes.circuit_open ? "Every call let through" : "Every call";
    return tried < 20 ? `${count} of ${tried} calls` : `${percent(count, tried)} of calls`;
  };
  // A value that has just been changed is not the one that these calls met, and an adaptive limit always changes.
  const steady = (name, value) => (command.edited.includes(name) ? null : value);
  const limit = isOn(command, "adaptive") ? null : steady("semaphore.limit", command.limit);
  const pool = steady("thread_pool.name", command.pool);
  const slow = steady("breaker.slow_call", settingOf(command, "breaker.slow_call"));
  const kinds = [
    [outcomes.failure, "failed"],
    [outcomes.timeout, `timed out${command.timed_out_after ? ` after ${command.timed_out_after}` : ""}`],
    [outcomes.semaphore_full, `hit the limit${limit ? ` of ${amount(limit)} at once` : ""}`],
    [outcomes.pool_full, `found ${pool ? `pool ${pool}` : "the pool"} full`],
    [outcomes.rate_limited, "hit the rate limit"],
    [command.slow, slow ? `took over ${slow}` : "took too long"],
  ];
  const largest = kinds.filter(([count]) => count > 0).sort(([a], [b]) => b - a);
  const worth = largest.slice(0, 2).filter(([count]) => count * 10 >= largest[0][0]);
  return worth.map(([count, what]) => `${share(count)} ${what}.`);
}

/** Whether callers notice. */
function impact({ outcomes, actions }, calls) {
  const unanswered = countOf(outcomes, [...FAULTS, ...REJECTIONS, "circuit_open", "fallback_requested"]);
  const retried = actions.retried ?? 0;
  const covered = countOf(actions, ["fallback_success", "stale_served"]);
  const lost = unanswered - retried - covered;
  if (unanswered === 0) return "";
  // A fallback is counted a moment after the outcome that it answers.
  if (lost > (covered + retried) * 0.02) return `${percent(lost, calls - retried)} of callers get an error.`;
  if (retried > covered) return "Retries make up for it.";
  return actions.fallback_success ? "Callers get the fallback." : "Callers get stale answers.";
}

