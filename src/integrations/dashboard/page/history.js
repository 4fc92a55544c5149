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

class History {
  /** Each has a start, an end, a count for each band, and the p99 of the window at its end. */
  #samples = [];
  #last = null;

  add(command, { at, period }) {
    const last = this.#last;
    this.#last = { at, period, lifetime: command.lifetime };
    const grown = (outcome) => (command.lifetime[outcome] ?? 0) - (last.lifetime[outcome] ?? 0);
    // Otherwise the page has just opened or woken, or the service has restarted, and only the window is known.
    const continues = last && at >= last.at && at - last.at < SLOTS * period;
    const fresh = !continues || Object.keys(OUTCOMES).some((outcome) => grown(outcome) < 0);
    const counts = BANDS.map(() => 0);
    for (const [outcome, [, band]] of Object.entries(OUTCOMES)) {
      counts[BANDS.indexOf(band)] += fresh ? (command.outcomes[outcome] ?? 0) : grown(outcome);
    }
    const sample = { to: at, counts, p99: command.latency[2] };
    const previous = this.#samples.at(-1);
    if (fresh) {
      this.#samples = [{ ...sample, from: at - command.window }];
    } else if (previous.to - previous.from < period / 2) {
      // A late update makes the next sample too short to give a rate.
      const both = counts.map((count, band) => count + previous.counts[band]);
      this.#samples.splice(-1, 1, { ...sample, from: previous.from, counts: both });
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

  /** Calls a second over the last few updates. */
  rate() {
    const recent = this.#samples.slice(-5);
    return (sum(recent.flatMap(({ counts }) => counts)) * 1000) / (recent.at(-1).to - recent[0].from);
  }

  /** Stacked bars as an SVG path for each band, and the rate at the top of the chart. */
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

  /** The p99 as an SVG path, which breaks where there were no calls, and its highest value. */
  trend({ width, height }) {
    const peak = Math.max(0, ...this.#samples.map(({ p99 }) => p99));
    const steps = this.#samples.map(({ from, to, p99 }, index) => {
      if (p99 === null) return "";
      const y = (height - 1 - (p99 * (height - 2)) / peak).toFixed(1);
      const start = this.#samples[index - 1]?.p99 ? "" : `M${this.#x(from, width).toFixed(1)} ${y}`;
      return `${start}L${this.#x(to, width).toFixed(1)} ${y}`;
    });
    return { path: steps.join(""), peak };
  }

  #x(time, width) {
    return Math.max(0, width - ((this.#last.at - time) * width) / (SLOTS * this.#last.period));
  }
}

