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
  /** Each has a start, an end and a count for each band. */
  #samples = [];
  #last = null;

  add(command, { at, period }) {
    const last = this.#last;
    this.#last = { at, lifetime: command.lifetime };
    const grown = (outcome) => (command.lifetime[outcome] ?? 0) - (last.lifetime[outcome] ?? 0);
    // Otherwise the page has just opened or woken, or the service has restarted, and only the window is known.
    const continues = last && at >= last.at && at - last.at < SLOTS * period;
    const fresh = !continues || Object.keys(OUTCOMES).some((outcome) => grown(outcome) < 0);
    const counts = BANDS.map(() => 0);
    for (const [outcome, [, band]] of Object.entries(OUTCOMES)) {
      counts[BANDS.indexOf(band)] += fresh ? (command.outcomes[outcome] ?? 0) : grown(outcome);
    }
    const previous = this.#samples.at(-1);
    if (fresh) {
      this.#samples = [{ from: at - command.window, to: at, counts }];
    } else if (previous.to - previous.from < period / 2) {
      // A late update makes the next sample too short to give a rate.
      const both = counts.map((count, band) => count + previous.counts[band]);
      this.#samples.splice(-1, 1, { from: previous.from, to: at, counts: both });
    } else {
      this.#samples.push({ from: last.at, to: at, counts });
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
  chart(period, width, height) {
    const end = this.#last.at;
    const x = (time) => Math.max(0, width - ((end - time) * width) / (SLOTS * period));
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
}

