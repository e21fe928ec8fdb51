// One memory of a run: its levels, its owners, and the moments that have a name.

const OTHER_OWNERS = "(other owners)";

/** Of equals, the first. */
const highestOf = (items) => items.reduce((a, b) => (b.bytes > a.bytes ? b : a), items[0]);

const nearestOf = (items, distance) => items.reduce((a, b) => (distance(b) < distance(a) ? b : a), items[0]);

/** The items in a range of time, and one beyond each end, so that a line reaches the edges. */
function within(items, [from, to]) {
  const [first, last] = [items.findLastIndex(({ at }) => at < from), items.findIndex(({ at }) => at > to)];
  return items.slice(Math.max(first, 0), last < 0 ? items.length : last + 1);
}

/** A moment is a point of the line, or a snapshot: a moment at which the owners were read too. */
class Memory {
  constructor(line, run) {
    Object.assign(this, line);
    const point = ([at, bytes, kind, path]) => ({ at, bytes, kind, scope: run.paths[path] });
    [this.points, this.reserved] = [line.points.map(point), line.reserved.map(point)];
    this.snapshots = line.snapshots.map(([at, bytes, basis, portions]) => {
      const owners = portions.map(([owner, bytes, estimated]) => ({ ...line.names[owner], bytes, estimated }));
      const { kind = "sample", scope } = this.points.find((it) => it.at === at) ?? {};
      return { at, bytes, kind, scope, basis, owners };
    });
    const times = new Set(this.snapshots.map(({ at }) => at));
    this.moments = [...this.snapshots, ...this.points.filter(({ at }) => !times.has(at))].sort((a, b) => a.at - b.at);
    this.hasOwners = this.snapshots.length > 0;
    this.peakBytes = highestOf(this.moments)?.bytes ?? 0;
    this.bands = this.chooseBands(color("owners").split(" ").length);
    this.landmarks = this.findLandmarks(run.ended);
  }

  /** The paths that get a colour, the largest first, each with what it held at every snapshot. */
  chooseBands(count) {
    const byPath = new Map();
    for (const snapshot of this.snapshots) {
      for (const { path, bytes } of snapshot.owners.filter(({ path }) => path !== OTHER_OWNERS)) {
        if (!byPath.has(path)) byPath.set(path, { path, bytes: 0, held: new Map() });
        const band = byPath.get(path);
        band.held.set(snapshot, bytes);
        band.bytes = Math.max(band.bytes, bytes);
      }
    }
    const bands = [...byPath.values()].sort((a, b) => b.bytes - a.bytes).slice(0, count);
    for (const band of bands) {
      const sum = [...band.held.values()].reduce((a, b) => a + b);
      band.steadiness = sum / band.bytes;
    }
    return bands;
  }

  /** The moments with a name, each with the `graph` that is of it. The page opens at the first. */
  findLandmarks(ended) {
    const isFatal = this.refusal?.recovered === false;
    const failure = {
      name: isFatal ? "Out of memory" : "Refused",
      moment: this.snapshots.findLast(({ basis }) => basis === "refusal"),
      place: this.refusal?.text,
      graph: isFatal && "death",
    };
    const leak = { name: this.is_leaking ? "Leak" : "Kept", moment: this.leak_ns !== null && this.readingNear(this.leak_ns), graph: "leak" };
    const last = {
      name: ended ? "End" : "Last known",
      moment: this.snapshots.at(-1) ?? this.moments.at(-1),
      graph: !isFatal && "death",
    };
    const gravest = isFatal ? [failure] : ended ? [] : [last];
    const landmarks = [...gravest, leak, this.findPeak(), failure, last].filter(({ moment }) => moment);
    const isRepeat = (it, earlier) => earlier === it || (it === last && earlier.moment === it.moment);
    return landmarks.filter((it, index) => !landmarks.slice(0, index).some((earlier) => isRepeat(it, earlier)));
  }

  findPeak() {
    const kept = this.snapshots.findLast(({ basis }) => basis === "peak");
    const peak = { name: "Peak", graph: "peak" };
    if (kept && this.resource !== "rss") return { ...peak, moment: kept, place: this.peak_place };
    // A level that stays up may creep a little higher long after the call that raised it.
    const isThere = ({ scope, bytes }) => scope === this.peak_path && bytes >= this.peakBytes * 0.99;
    const reached = highestOf(this.moments.filter(isThere));
    return { ...peak, moment: reached ?? highestOf(this.moments), place: reached && this.peak_place, reading: kept };
  }

  /** The snapshot that is closest to a time. */
  readingNear(at) {
    return nearestOf(this.snapshots, (snapshot) => Math.abs(snapshot.at - at));
  }

  colorOf(path) {
    return color("owners").split(" ")[this.bands.findIndex((band) => band.path === path)] ?? color("lane");
  }
}
