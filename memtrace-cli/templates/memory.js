// One memory of a run: its levels, its owners, and the list of who held it at a moment.

const EDGES = { entry: "entering", exit: "leaving" };
const OTHER_OWNERS = "(other owners)";
const BASES = {
  sample: "As the recorder read it.",
  peak: "As it stood at the highest point.",
  refusal: "As it stood when the allocation failed.",
};
const NO_OWNERS = {
  rss: "RSS has no owners: it also counts native memory, mapped files and stacks.",
  whole_card: "The whole card has no owners: it also counts other processes.",
  heap: "This recording does not say who held the heap.",
  vram: "This recording does not say who held it. That takes the CUDA listener.",
};

const highestOf = (items) => items.reduce((a, b) => (b.bytes > a.bytes ? b : a), items[0]);

/** The items in a range of time, and one beyond each end, so that a line reaches the edges. */
function within(items, [from, to]) {
  const [first, last] = [items.findLastIndex(({ at }) => at < from), items.findIndex(({ at }) => at > to)];
  return items.slice(Math.max(first, 0), last < 0 ? items.length : last + 1);
}

class Memory {
  constructor(line, run) {
    Object.assign(this, line);
    this.points = line.points.map(([at, bytes, kind, path]) => ({ at, bytes, kind, scope: run.paths[path] }));
    this.snapshots = line.snapshots.map(([at, bytes, basis, portions]) => {
      const owners = portions.map(([owner, bytes, estimated]) => ({ ...line.names[owner], bytes, estimated }));
      return { at, bytes, basis, owners };
    });
    this.hasOwners = this.snapshots.length > 0;
    /** What a click can pick. */
    this.moments = this.hasOwners ? this.snapshots : this.points;
    this.peakBytes = Math.max(highestOf(this.points)?.bytes ?? 0, highestOf(this.moments)?.bytes ?? 0);
    this.bands = this.chooseBands(color("owners").split(" ").length);
    const isBanded = ({ path }) => this.bands.some((band) => band.path === path);
    this.hasOtherOwners = this.snapshots.some(({ owners }) => !owners.every(isBanded));
    this.landmarks = this.findLandmarks(run.ended);
  }

  /** The paths that get a colour, the largest first, each with what it held at every snapshot. */
  chooseBands(count) {
    const byPath = new Map();
    this.snapshots.forEach(({ owners }, index) => {
      for (const { path, bytes } of owners.filter(({ path }) => path !== OTHER_OWNERS)) {
        if (!byPath.has(path)) byPath.set(path, { path, bytes: 0, held: new Map() });
        const band = byPath.get(path);
        band.held.set(index, bytes);
        band.bytes = Math.max(band.bytes, bytes);
      }
    });
    const bands = [...byPath.values()].sort((a, b) => b.bytes - a.bytes).slice(0, count);
    for (const band of bands) {
      const sum = [...band.held.values()].reduce((a, b) => a + b);
      band.steadiness = sum / band.bytes;
    }
    return bands;
  }

  /** The moments with a name. The first is the one that the page opens at. */
  findLandmarks(ended) {
    const withBasis = (wanted) => this.snapshots.findLast(({ basis }) => basis === wanted);
    const readings = this.moments;
    const [refused, kept] = [withBasis("refusal"), withBasis("peak")];
    const peak = kept ?? highestOf(readings) ?? highestOf(this.moments);
    const isThePeak = kept !== undefined || peak?.bytes >= this.peakBytes;
    const place = (kept || !this.hasOwners) && this.peak_place;
    const isFatal = this.refusal?.recovered === false;
    const failure = { name: isFatal ? "Out of memory" : "Refused", moment: refused, place: this.refusal?.text };
    const highest = { name: isThePeak ? "Peak" : "Highest reading", moment: peak, place };
    const last = { name: ended ? "End" : "Last known", moment: readings.at(-1) ?? this.moments.at(-1) };
    let landmarks = [highest, failure, last];
    if (isFatal) landmarks = [failure, highest, last];
    else if (!ended) landmarks = [last, highest, failure];
    return landmarks.filter(
      ({ moment }, index) => moment && landmarks.findIndex((it) => it.moment === moment) === index,
    );
  }

  colorOf(path) {
    return color("owners").split(" ")[this.bands.findIndex((band) => band.path === path)] ?? color("lane");
  }

  nearest(at) {
    const closer = (a, b) => (Math.abs(b.at - at) < Math.abs(a.at - at) ? b : a);
    return this.moments.reduce(closer, this.moments[0]);
  }

  /** Fills the list beside the chart. `step` is how finely the chart tells time. */
  describe(panel, moment, step) {
    const part = (selector) => panel.querySelector(selector);
    const landmark = this.landmarks.find((it) => it.moment === moment);
    const mark = moment.kind === "bound" ? "≥" : "";
    const about = ["peak", "bound"].includes(moment.kind ?? moment.basis) ? "≈" : "";
    part("h3").textContent = `${mark}${size(moment.bytes)} at ${about}${time(moment.at, step)}`;
    const point = this.points.find(({ at, bytes }) => at === moment.at && bytes === moment.bytes);
    part(".place").textContent = landmark?.place || (point ? whereabouts(point) : "");
    part(".owners").replaceChildren(...this.rows(moment));
    part(".basis").textContent = this.hasOwners ? BASES[moment.basis] : NO_OWNERS[this.resource];
    this.landmarks.forEach((it, index) => (part(".landmarks").children[index].ariaPressed = it === landmark));
  }

  rows({ bytes: total, owners }) {
    if (!owners) return [];
    const named = owners.filter(({ path }) => path !== OTHER_OWNERS);
    const rest = named.reduce((left, { bytes }) => left - bytes, total);
    const others = { path: OTHER_OWNERS, bytes: rest, estimated: owners.some((it) => it.estimated) };
    return [...named, ...(rest > 0 ? [others] : [])].map(({ path, source, bytes, estimated }) => {
      const share = (bytes * 100) / total;
      return element(
        "li",
        {},
        swatch(this.colorOf(path)),
        element("span", {}, ...breakable(path)),
        element("b", {}, `${estimated ? "≈" : ""}${size(bytes)}`),
        element("small", { title: source ?? "" }, tail(source ?? "", 28)),
        element("small", {}, share < 0.5 ? "<1%" : `${share.toFixed(0)}%`),
      );
    });
  }
}

/** `entering train_step`, or nothing for a level that was read apart from any call. */
function whereabouts({ kind, scope }) {
  return kind === "sample" ? "" : `${EDGES[kind] ?? "peak in"} ${scope ?? "a scope"}`;
}

/** A path that wraps after a slash rather than inside a name. */
function breakable(path) {
  return path.split(/(?<=\/)/).flatMap((segment) => [segment, element("wbr", {})]);
}

function swatch(fill, style = "") {
  return element("i", { className: `swatch ${style}`, style: `--color: ${fill}` });
}

