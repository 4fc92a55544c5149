// Formats numbers and times for display.

const NONE = "–";

const threeDigits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const twoDigits = new Intl.NumberFormat("en", { maximumSignificantDigits: 2 });
const oneDecimal = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });
const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const clock = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium" });
const calendar = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeStyle: "long" });

function amount(value) {
  if (value > 0 && value < 0.05) return "<0.1";
  return (value < 10 ? oneDecimal : value < 10_000 ? whole : compact).format(value);
}

function duration(millis, digits = threeDigits) {
  if (millis < 1) return `${digits.format(millis * 1000)} µs`;
  if (millis < 995) return `${digits.format(millis)} ms`;
  if (millis < 120_000) return `${digits.format(millis / 1000)} s`;
  if (millis < 7_200_000) return `${amount(millis / 60_000)} min`;
  return `${amount(millis / 3_600_000)} h`;
}

/** Formats a latency with two digits. Latencies are accurate to 2%, so a third digit would be noise. */
const latency = (millis) => (millis === null ? NONE : duration(millis, twoDigits));

/** Formats a percentage, rounded down as the breaker does. It shows 0% only if `part` is zero. */
function percent(part, all) {
  if (!all) return NONE;
  const share = Math.min(100, (part * 100) / all);
  return share > 0 && share < 1 ? "<1%" : `${Math.floor(share)}%`;
}

const plural = (count, noun) => `${amount(count)} ${noun}${count === 1 ? "" : "s"}`;
const sum = (values) => values.reduce((total, value) => total + value, 0);

