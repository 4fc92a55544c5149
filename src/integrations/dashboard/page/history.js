// A command's outcomes over time, from the differences between its lifetime counts.

/** How many updates a chart covers. */
const SLOTS = 60;

/** Each outcome's label, and its band in the chart. Trouble comes first, and is drawn on the baseline. */
const OUTCOMES = {
  failure: ["failed", "failed"],
  timeout: ["timed out", "timed-out"],
  semaphore_full: ["over limit", "shed"],
  pool_full: ["pool full", "shed"],
  rate_limited: ["rate limited", "shed"],
  circuit_open: ["short-circuited", "cut"],
  success: ["ok", "ok"],
  cache_hit: ["cached", "cached"],
  bad_request: ["bad request", "neutral"],
  fallback_requested: ["asked for fallback", "neutral"],
  cancelled: ["cancelled", "neutral"],
};
const BANDS = [...new Set(Object.values(OUTCOMES).map(([, band]) => band))];

/** Returns the time span that a window's counts cover. Just after a start, that is shorter than the window. */
const coveredSpan = (window, { at, started }) =>
  at < started ? window : Math.min(window, Math.max(1, at - started));

class History {
  /** Each sample has a start, an end, a count for each band, and the window's p99 at its end. */
  #samples = [];
  #last = null;

  add(command, frame) {
    const { at, period, started } = frame;
    const [last, previous] = [this.#last, this.#samples.at(-1)];
    this.#last = { at, period, started, lifetime: command.lifetime, seen: { ...last?.seen, ...command.lifetime } };
    const grown = (outcome) => (command.lifetime[outcome] ?? 0) - (last.lifetime[outcome] ?? 0);
    // The history breaks if the page has just opened or woken, or the counts were reset. Only the window's counts are
    // known then.
    const continues = last?.started === started && at >= last.at && at - last.at < SLOTS * period;
    const fresh = !continues || Object.keys(OUTCOMES).some((outcome) => grown(outcome) < 0);
    const counts = BANDS.map(() => 0);
    for (const [outcome, [, band]] of Object.entries(OUTCOMES)) {
      counts[BANDS.indexOf(band)] += fresh ? (command.outcomes[outcome] ?? 0) : grown(outcome);
    }
    const sample = { to: at, counts, p99: command.latency[2], fresh };
    if (fresh) {
      const from = at - coveredSpan(command.window, frame);
      this.#samples = [...this.#samples.filter(({ to }) => to <= from), { ...sample, from }];
    } else if (previous.to - previous.from < period / 2) {
      // After a late update, the next sample is too short to give a rate, so merge it with the one that follows.
      const both = counts.map((count, band) => count + previous.counts[band]);
      this.#samples.splice(-1, 1, { ...sample, from: previous.from, counts: both, fresh: previous.fresh });
    } else {
      this.#samples.push({ ...sample, from: last.at });
    }
    while (this.#samples[0].to <= at - SLOTS * period) this.#samples.shift();
  }

  copy() {
    const copy = new History();
    copy.#samples = [...this.#samples];
    copy.#last = this.#last;
    return copy;
  }

  /** Returns whether this outcome has ever been counted, even before a restart. */
  hasSeen(outcome) {
    return outcome in this.#last.seen;
  }

  /** Returns the calls per second over the last few updates. Until there are any, it returns the window's average. */
  rate() {
    const { at, period } = this.#last;
    const counted = this.#samples.slice(this.#samples.findLastIndex(({ fresh }) => fresh) + 1);
    const lately = counted.filter(({ from }) => from >= at - 5.5 * period);
    const recent = lately.length && at - lately[0].from >= period / 2 ? lately : this.#samples.slice(-1);
    return (sum(recent.flatMap(({ counts }) => counts)) * 1000) / Math.max(1, at - recent[0].from);
  }

  /** Returns an SVG path that marks when the service started, if the chart goes back that far. */
  start({ width, height }) {
    const x = this.#x(this.#last.started, width);
    return x > 0 ? `M${x.toFixed(1)} 0V${height}` : "";
  }

  /** Returns the stacked bars as one SVG path for each band, and the rate at the top of the chart. */
  chart({ width, height }) {
    const { period } = this.#last;
    const x = (time) => this.#x(time, width);
    const samples = this.#samples.filter(({ from, to }) => to - from >= period / 2);
    const rates = samples.map(({ from, to, counts }) => counts.map((count) => (count * 1000) / (to - from)));
    const peak = Math.max(0, ...rates.map(sum));
    const paths = BANDS.map(() => "");
    samples.forEach(({ from, to }, index) => {
      const [left, right] = [x(from), Math.max(x(from), x(to) - 1)].map((edge) => edge.toFixed(1));
      let floor = height;
      rates[index].forEach((rate, band) => {
        if (rate === 0) return;
        // One failure among thousands of calls must still show.
        const top = Math.max(0, floor - Math.max(1.5, (rate * height) / peak));
        paths[band] += `M${left} ${floor.toFixed(1)}V${top.toFixed(1)}H${right}V${floor.toFixed(1)}Z`;
        floor = top;
      });
    });
    return { paths, peak };
  }

  /** Returns the p99 as an SVG path, with gaps where there were no calls, and its highest value. */
  trend({ width, height }) {
    const peak = Math.max(0, ...this.#samples.map(({ p99 }) => p99));
    const steps = this.#samples.map(({ from, to, p99, fresh }, index) => {
      if (p99 === null) return "";
      const y = (height - 1 - (p99 * (height - 2)) / peak).toFixed(1);
      const start = this.#samples[index - 1]?.p99 && !fresh ? "" : `M${this.#x(from, width).toFixed(1)} ${y}`;
      return `${start}L${this.#x(to, width).toFixed(1)} ${y}`;
    });
    return { path: steps.join(""), peak };
  }

  #x(time, width) {
    return Math.max(0, width - ((this.#last.at - time) * width) / (SLOTS * this.#last.period));
  }
}

