// One thread pool's card.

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

function drawPool(view, pool, frame) {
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
    ["jobs/s", amount((pool.started * 1000) / coveredSpan(pool.window, frame))],
    ["p99 wait", latency(pool.queue_time[2])],
    ["p99 run", latency(pool.run_time[2])],
  ];
  if (pool.rejected) facts.push(["rejected", amount(pool.rejected), "warning"]);
  if (pool.abandoned) facts.push(["abandoned", amount(pool.abandoned), "warning"]);
  setTags(view.facts, facts);
  setSettings(view, pool.settings);
}

