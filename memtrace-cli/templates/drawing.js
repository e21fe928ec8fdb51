// Turns a memory, the run's lanes and a range of time into what plotly draws.

/** In pixels. */
const [LANE_HEIGHT, AXIS_HEIGHT, TOP_MARGIN, RIGHT_MARGIN] = [30, 26, 12, 8];
/** A limit further than this above the peak would flatten the chart, so it starts off the scale. */
const MAX_HEADROOM = 2.5;

const isLimitFar = (memory) => memory.limit_bytes > memory.peakBytes * MAX_HEADROOM;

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

function levelTrace(memory, points, step, style) {
  const describe = (point) => {
    const level = `${point.kind === "bound" ? "≥" : ""}${size(point.bytes)}`;
    const share = memory.limit_bytes ? ` (${((point.bytes * 100) / memory.limit_bytes).toFixed(1)}%)` : "";
    const when = ["peak", "bound"].includes(point.kind) ? "" : `at ${time(point.at, step)}`;
    const what = [plain(whereabouts(point)), when].filter(Boolean).join(" ");
    return `<b>${plain(memory.label)} ${level}</b>${share}<br>${what}`;
  };
  return {
    type: "scatter",
    mode: points.length === 1 ? "markers" : "lines",
    name: plain(memory.label),
    x: points.map(({ at }) => at),
    y: points.map(({ bytes }) => bytes),
    hovertext: points.map(describe),
    hoverinfo: "text",
    ...style,
  };
}

/** What each layer holds between two columns. Where the level is lower, the top ones give way. */
function between(before, after, { at, bytes }) {
  const share = (at - before.at) / (after.at - before.at);
  let room = bytes;
  return before.held.map((held, layer) => {
    const fitted = Math.min(held + (after.held[layer] - held) * share, room);
    room -= fitted;
    return fitted;
  });
}

/** The snapshots' columns, and one at each point between them, so that the stack follows the level. */
function columnsOf(memory, bands, points, range) {
  const known = memory.snapshots.map(({ at, bytes, basis }, index) => {
    const held = bands.map((band) => band.held.get(index) ?? 0);
    held.push(Math.max(held.reduce((left, bytes) => left - bytes, bytes), 0));
    // The owners at a peak or a failure may have lasted an instant, and say nothing of other times.
    return { at, held, lasts: basis === "sample" };
  });
  const [lasting, times] = [known.filter(({ lasts }) => lasts), new Set(known.map(({ at }) => at))];
  let next = 0;
  const filled = points.filter(({ at }) => !times.has(at)).map((point) => {
    while (lasting[next]?.at < point.at) next++;
    const [before, after] = [lasting[next - 1], lasting[next]];
    return { at: point.at, held: before && after ? between(before, after, point) : known[0].held.map(() => 0) };
  });
  return [...within(known, range), ...filled].sort((a, b) => a.at - b.at);
}

/** The steadiest owners lie at the bottom, where the others' swings do not move them. */
function ownerTraces(memory, points, range) {
  const bands = [...memory.bands].sort((a, b) => b.steadiness - a.steadiness);
  const columns = columnsOf(memory, bands, points, range);
  let top = columns.map(() => 0);
  return [...bands.map(({ path }) => path), OTHER_OWNERS].map((path, layer) => ({
    type: "scatter",
    mode: "none",
    name: plain(path),
    x: columns.map(({ at }) => at),
    y: (top = top.map((below, index) => below + columns[index].held[layer])),
    fill: layer === 0 ? "tozeroy" : "tonexty",
    fillcolor: memory.colorOf(path),
    hoverinfo: "skip",
  }));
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
    return bars.map(([start, end, calls, total]) => {
      const text = calls === 1 ? time(total) : `${calls} calls, ${time(total)} together`;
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

/** A dashed line where the limit is on the scale. */
function markLimit(layout, limit) {
  const [low, high] = layout.yaxis.range;
  if (!(limit >= low && limit <= high)) return;
  const [line, font] = [{ color: color("bad"), width: 1, dash: "4px,3px" }, { color: color("bad") }];
  layout.shapes.push({ type: "line", xref: "paper", x0: 0, x1: 1, y0: limit, y1: limit, line });
  const place = { xref: "paper", x: 0, xanchor: "left", y: limit, yanchor: "top" };
  layout.annotations.push({ ...place, text: `limit ${size(limit)}`, showarrow: false, font });
}

/** `memory` is undefined for a run without figures, and `beside` is a second line, if any. */
function drawing({ run, memory, beside, range, isZoomed, toLimit, width }) {
  const step = roundStep((range[1] - range[0]) / 2000);
  const traces = [];
  let drawn = [];
  if (memory) {
    const [points, besidePoints] = [memory, beside].map((it) => it && outline(within(it.points, range), range, width));
    const tint = color(memory.hasOwners ? "lane" : "accent");
    const line = { color: tint, width: memory.hasOwners ? 0.5 : 1.5 };
    traces.push(levelTrace(memory, points, step, { line, fill: "tozeroy", fillcolor: faded(tint, 0.22) }));
    if (memory.hasOwners) traces.push(...ownerTraces(memory, points, range));
    const dotted = { line: { color: color("muted"), width: 1, dash: "2px,2px" } };
    if (beside && !isZoomed) traces.push(levelTrace(beside, besidePoints, step, dotted));
    drawn = [...points, ...within(memory.snapshots, range), ...(beside && !isZoomed ? besidePoints : [])];
  }
  traces.push(...laneTraces(run, memory, range));

  const fitsLimit = memory && (toLimit || (!isZoomed && !isLimitFar(memory)));
  const levels = levelRange(drawn, range, isZoomed, fitsLimit ? memory.limit_bytes : null);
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
  return { traces, layout, step, panel };
}

