// Sizes and times as people read them, and the marks of an axis.

const SIZE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
const TIME_UNITS = ["ns", "µs", "ms", "s"];
const [SECOND, MINUTE, HOUR] = [1e9, 60e9, 3600e9];

/** How many times `value` can be divided by `base`, from 0 to `most`. */
function powerOf(value, base, most) {
  let power = 0;
  while (power < most && value >= base ** (power + 1)) power++;
  return power;
}

/** A size as the command line prints it, or with the decimals that show a difference of `step`. */
function size(bytes, step = Infinity) {
  if (bytes < 1024) return `${bytes} B`;
  let [value, power] = [bytes / 1024, 1];
  while (value >= 1023.5) [value, power] = [value / 1024, power + 1];
  const decimals = Math.max((value < 99.95) + (value < 9.995), decimalsFor(step / 1024 ** power));
  return `${value.toFixed(decimals)} ${SIZE_UNITS[power]}`;
}

const signedSize = (bytes) => `${bytes < 0 ? "−" : "+"}${size(Math.abs(bytes))}`;

/** The decimals that tell apart multiples of `step`. */
const decimalsFor = (step) => Math.min(9, Math.max(0, Math.ceil(-Math.log10(step) - 1e-9)));

/** `250 ms`, `12.5 s`, `8 min 45.3 s`, `2 h 30 min`: to the nearest `step`, in the units of `scale`. */
function time(nanos, step = 10 ** Math.floor(Math.log10(nanos || 1) - 2), scale = nanos) {
  if (scale < 2 * MINUTE) {
    const power = powerOf(scale, 1000, 3);
    const decimals = power === 0 ? 0 : decimalsFor(step / 1000 ** power);
    return `${(nanos / 1000 ** power).toFixed(decimals)} ${TIME_UNITS[power]}`;
  }
  const rounded = Math.round(nanos / step) * step;
  const [hours, minutes] = [Math.floor(rounded / HOUR), Math.floor((rounded % HOUR) / MINUTE)];
  const seconds = ((rounded % MINUTE) / SECOND).toFixed(decimalsFor(step / SECOND));
  const parts = [[hours, "h"], [minutes, "min"], [seconds, "s"]].filter(([count]) => count > 0);
  return parts.map((part) => part.join(" ")).join(" ") || "0";
}

/** The least of 1, 2 and 5 times a power of ten that is `least` or more. */
function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return [1, 2, 5, 10].map((factor) => factor * power).find((step) => step >= least);
}

function multiples(step, from, to) {
  const first = Math.ceil(Math.max(from, 0) / step);
  const length = Math.max(0, Math.floor(to / step) - first + 1);
  return Array.from({ length }, (_, index) => (first + index) * step);
}

/** At most about `count` marks on an axis of time. Past a second, they fall on a clock's figures. */
function timeTicks([from, to], count) {
  const least = Math.max((to - from) / count, 1);
  const sixtieths = [1, 2, 5, 10, 15, 30];
  const onTheClock = [SECOND, MINUTE].flatMap((unit) => sixtieths.map((it) => it * unit));
  onTheClock.push(...[1, 2, 3, 6, 12, 24].map((hours) => hours * HOUR));
  const days = () => roundStep(least / (24 * HOUR)) * 24 * HOUR;
  const step = least <= SECOND ? roundStep(least) : (onTheClock.find((it) => it >= least) ?? days());
  const tickvals = multiples(step, from, to);
  return { tickvals, ticktext: tickvals.map((at) => time(at, step, to)) };
}

/** The same for an axis of bytes. */
function sizeTicks([low, high], count) {
  const power = powerOf(high / 2, 1024, SIZE_UNITS.length - 1);
  const unit = 1024 ** power;
  const step = roundStep(Math.max((high - low) / count, 1) / unit);
  const tickvals = multiples(step * unit, low, high);
  const text = (bytes) => `${(bytes / unit).toFixed(decimalsFor(step))} ${SIZE_UNITS[power]}`;
  return { tickvals, ticktext: tickvals.map(text) };
}


/** The same for an axis on which each mark is some times the last. */
function logSizeTicks([low, high], count) {
  const [first, last] = [Math.ceil(Math.log2(low)), Math.floor(Math.log2(high))];
  const tickvals = multiples(Math.ceil((last - first + 1) / count), first, last).map((power) => 2 ** power);
  return { tickvals, ticktext: tickvals.map((bytes) => size(bytes).replace(/\.0+ /, " ")) };
}
