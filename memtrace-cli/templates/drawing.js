// Turns a memory, the run's lanes and a range of time into what plotly draws.

/** In pixels. */
const [LANE_HEIGHT, AXIS_HEIGHT, TOP_MARGIN, RIGHT_MARGIN] = [30, 26, 12, 8];
/** A limit further than this above the peak would flatten the chart, so it starts off the scale. */
const MAX_HEADROOM = 2.5;

/** A snapshot's column is at most this wide, in pixels, and that of a peak or a failure at least this. */
const [MAX_COLUMN, MIN_PINNED_COLUMN] = [12, 10];

const isLimitFar = ({ limit_bytes, peakBytes, reserved }) =>
  limit_bytes > Math.max(peakBytes, highestOf(reserved)?.bytes ?? 0) * MAX_HEADROOM;

/** More points than pixels would be a smear, so then each few pixels keep their highest. */
function outline(points, [from, to], width) {
  if (points.length <= width) return points;
  const columns = new Map();
  for (const point of points) {
    const column = Math.floor(((point.at - from) / (to - from)) * (width / 4));
    if (!(columns.get(column)?.high.bytes >= point.bytes)) {
      columns.set(column, { ...columns.get(column), high: point });
    }
    columns.get(column).first ??= point;
    columns.get(column).last = point;
  }
  // Beside a quiet time, a line from the highest would show memory that was not there.
  return [...columns].flatMap(([column, { first, high, last }]) => [
    ...(columns.has(column - 1) ? [] : [first]),
    high,
    ...(columns.has(column + 1) ? [] : [last]),
  ]);
}

function levelTrace({ label, limit_bytes }, points, steps, style) {
  const describe = (point) => {
    const share = limit_bytes ? ` (${((point.bytes * 100) / limit_bytes).toFixed(1)}%)` : "";
    const when = isTimed(point) ? `at ${time(point.at, steps.time)}` : "";
    const what = [plain(whereabouts(point)), when].filter(Boolean).join(" ");
    return `<b>${plain(label)} ${levelOf(point, steps)}</b>${share}<br>${what}`;
  };
  return {
    type: "scatter",
    mode: points.length === 1 ? "markers" : "lines",
    name: plain(label),
    x: points.map(({ at }) => at),
    y: points.map(({ bytes }) => bytes),
    hovertext: points.map(describe),
    hoverinfo: "text",
    ...style,
  };
}

/** A column for each snapshot. Between two that do not touch, the owners are not known, and none is drawn. */
function columnsOf(memory, range, width) {
  const [pixel, inView] = [(range[1] - range[0]) / width, within(memory.snapshots, range)];
  const isPinned = ({ basis }) => basis !== "sample";
  const shown = [...new Set([...outline(inView, range, width), ...inView.filter(isPinned)])].sort((a, b) => a.at - b.at);
  const reach = (snapshot) => ((isPinned(snapshot) ? MIN_PINNED_COLUMN : MAX_COLUMN) * pixel) / 2;
  /** Where a column ends on the side of `other`. Samples meet halfway, and give way to a pinned one. */
  const edge = (own, other, side) => {
    const gap = other ? Math.abs(other.at - own.at) : Infinity;
    const room = isPinned(own) === (other && isPinned(other)) ? gap / 2 : isPinned(own) ? Infinity : gap - (other ? reach(other) : 0);
    return own.at + side * Math.max(Math.min(reach(own), room), 0);
  };
  return shown.map((it, index) => ({ snapshot: it, from: edge(it, shown[index - 1], -1), to: edge(it, shown[index + 1], 1) }));
}

/** The steadiest owners lie at the bottom, where the others' swings do not move them. */
function ownerTraces(memory, columns, floor) {
  const bands = [...memory.bands].sort((a, b) => b.steadiness - a.steadiness);
  const tops = new Map();
  const layer = (path, heldAt) => {
    const [x, y] = [[], []];
    for (const { snapshot, from, to } of columns) {
      const bottom = tops.get(snapshot) ?? 0;
      const top = bottom + Math.max(heldAt(snapshot, bottom), 0);
      tops.set(snapshot, top);
      if (top <= Math.max(bottom, floor)) continue;
      x.push(from, from, to, to, null);
      y.push(bottom, top, top, bottom, null);
    }
    const style = { fill: "toself", fillcolor: memory.colorOf(path), hoverinfo: "skip" };
    return { type: "scatter", mode: "none", name: plain(path), meta: path, x, y, ...style };
  };
  const layers = bands.map(({ path, held }) => layer(path, (snapshot) => held.get(snapshot) ?? 0));
  return [...layers, layer(OTHER_OWNERS, ({ bytes }, below) => bytes - below)].filter(({ x }) => x.length > 0);
}

/** One bar for each of `bars`: a lane, a start, an end, a colour and what to say of it. */
function barTrace(name, run, bars, [from, to], outlineWidth) {
  const shown = bars.filter(({ start, end }) => end >= from && start <= to);
  const fills = shown.map(({ fill }) => fill);
  return {
    type: "bar",
    name,
    orientation: "h",
    yaxis: "y2",
    y: shown.map(({ lane }) => lane + 0.74),
    base: shown.map(({ start }) => start),
    x: shown.map(({ start, end }) => Math.max(end - start, 1)),
    hovertext: shown.map(({ lane, text }) => `<b>${plain(run.lanes[lane].path)}</b><br>${text}`),
    hoverinfo: "text",
    width: 0.25,
    // The outline keeps a call that is thinner than a pixel in sight.
    marker: { color: fills, line: { color: fills, width: outlineWidth } },
  };
}

function laneTraces(run, memory, range) {
  const finished = run.lanes.flatMap(({ path, bars }, lane) => {
    const fill = memory?.colorOf(path) ?? color("lane");
    const change = (name, it) => it && `${name}: net ${signedSize(it[0])}, peak ${signedSize(it[1])}`;
    return bars.map(([start, end, calls, total, heap, devices]) => {
      const took = calls === 1 ? time(total) : `${calls} calls, ${time(total)} together`;
      const text = [took, change("heap", heap), change("devices", devices)].filter(Boolean).join("<br>");
      return { lane, start, end, fill, text };
    });
  });
  const unfinished = (key, fill, text, end) =>
    run.lanes.flatMap(({ [key]: start }, lane) =>
      start === null ? [] : [{ lane, start, end: end ?? start, fill, text }],
    );
  const open = unfinished("open_since_ns", color("bad"), "open when the run ended", run.end_ns);
  const lost = unfinished("lost_since_ns", color("warn"), "its end may be on a damaged line");
  return [
    barTrace("finished", run, finished, range, 0.6),
    barTrace("open", run, open, range, 3),
    barTrace("lost", run, lost, range, 4),
  ];
}

/** The whole run starts at 0. A zoom spreads what is in view over the height, so that detail shows. */
function levelRange(drawn, range, isZoomed, limit) {
  const inView = drawn.filter(({ at }) => at >= range[0] && at <= range[1]);
  const levels = (inView.length > 1 ? inView : drawn).map(({ bytes }) => bytes);
  const high = levels.reduce((a, b) => Math.max(a, b), 1);
  if (limit || !isZoomed) return [0, Math.max(high * 1.06, (limit ?? 0) * 1.04)];
  const low = levels.reduce((a, b) => Math.min(a, b), high);
  const room = Math.max(high - low, high / 1000, 8);
  return [Math.max(low - room / 3, 0), high + room / 12];
}

/** A dashed line where the limit is on the scale. `place` turns a size into a position on the axis. */
function markLimit(layout, limit, place = (bytes) => bytes) {
  const [low, high] = layout.yaxis.range;
  if (!(place(limit) >= low && place(limit) <= high)) return;
  const [line, font] = [{ color: color("bad"), width: 1, dash: "4px,3px" }, { color: color("bad") }];
  layout.shapes.push({ type: "line", xref: "paper", x0: 0, x1: 1, y0: limit, y1: limit, line });
  const where = { xref: "paper", x: 0, xanchor: "left", y: place(limit), yanchor: "top" };
  layout.annotations.push({ ...where, text: `limit ${size(limit)}`, showarrow: false, font });
}

/** The line of a memory and its owners, with what it has reserved or else the memory `beside` it. */
function memoryTraces({ memory, beside, range, isZoomed, toLimit, width }) {
  const thinned = (points) => outline(within(points, range), range, width);
  const [moments, columns] = [thinned(memory.moments), columnsOf(memory, range, width)];
  const reserved = { label: "reserved", limit_bytes: memory.limit_bytes, points: memory.reserved };
  const second = !isZoomed && (memory.reserved.length > 0 ? reserved : beside);
  const secondPoints = second ? thinned(second.points) : [];
  const fitsLimit = toLimit || (!isZoomed && !isLimitFar(memory));
  const levels = levelRange([...moments, ...secondPoints], range, isZoomed, fitsLimit ? memory.limit_bytes : null);
  const steps = { time: roundStep((range[1] - range[0]) / 2000), bytes: isZoomed ? (levels[1] - levels[0]) / 50 : Infinity };

  const tint = color(memory.hasOwners ? "lane" : "accent");
  const style = { line: { color: tint, width: memory.hasOwners ? 1 : 1.5 }, fill: "tozeroy", fillcolor: faded(tint, 0.22) };
  const owners = ownerTraces(memory, columns, levels[0]);
  const dotted = { line: { color: color("muted"), width: 1.5, dash: "2px,2px" } };
  const traces = [levelTrace(memory, moments, steps, style), ...owners];
  if (second) traces.push(levelTrace(second, secondPoints, steps, dotted));
  return { traces, levels, steps, moments, owners: owners.map(({ meta }) => meta), second: second?.label };
}

/** `memory` is undefined for a run without figures. */
function drawing(view) {
  const { run, memory, range, width } = view;
  const { traces = [], levels = [0, 1], ...drawn } = memory ? memoryTraces(view) : {};
  traces.push(...laneTraces(run, memory, range));
  const ticks = sizeTicks(levels, 8);
  const [panel, lanes] = [memory ? (width < 500 ? 220 : 280) : 1, run.lanes.length * LANE_HEIGHT + 1];
  const height = panel + AXIS_HEIGHT + lanes;
  const longest = Math.max(...timeTicks(range, 8).ticktext.map((text) => text.length), 6);
  const label = ({ path }, lane) => ({
    text: plain(tail(path, Math.floor((width - 80) / 7))),
    ...{ xref: "paper", x: 0, xanchor: "left", yref: "y2", y: lane + 0.33, borderpad: 0, showarrow: false },
  });
  const layout = {
    ...baseLayout(width, TOP_MARGIN + height + 2),
    margin: { t: TOP_MARGIN, b: 2, l: marginFor(ticks), r: RIGHT_MARGIN, autoexpand: false },
    barmode: "overlay",
    xaxis: {
      ...baseAxis(),
      ...timeTicks(range, Math.max(2, Math.min(10, (width - 60) / (longest * 7 + 24)))),
      range: [...range],
      fixedrange: false,
      showgrid: false,
      ticks: "outside",
      ticklen: 3,
      ticklabelstandoff: 1,
      tickangle: 0,
      tickcolor: color("lane"),
    },
    yaxis: { ...baseAxis(), ...ticks, range: levels, visible: !!memory, domain: [1 - panel / height, 1] },
    yaxis2: { ...baseAxis(), visible: false, range: [run.lanes.length, -0.01], domain: [0, lanes / height] },
    shapes: [],
    annotations: run.lanes.map(label),
  };
  markLimit(layout, memory?.limit_bytes ?? NaN);
  return { traces, layout, panel, drawn };
}

