// Draws a run's memory over time, with its scopes under it, when its section is opened.

const SIZES = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"].map((name, power) => ({
  name,
  factor: 1024 ** power,
}));
const TIMES = Object.entries({ ns: 1, µs: 1e3, ms: 1e6, s: 1e9, min: 60e9, h: 3600e9 }).map(
  ([name, factor]) => ({ name, factor }),
);
const EDGES = { entry: "entering", exit: "leaving" };
/** In pixels. */
const [PANEL, LANE, GAP, TOP, BOTTOM] = [230, 20, 24, 34, 28];
/** A limit further than this above the peak would flatten the lines, so it starts off the scale. */
const MAX_HEADROOM = 5;
const OPTIONS = { displayModeBar: false, doubleClick: "reset", responsive: true, showTips: false };

const unitFor = (units, value) => units.findLast((unit) => unit.factor <= value) ?? units[0];

function format(units, value) {
  const { name, factor } = unitFor(units, value);
  const scaled = value / factor;
  return `${scaled.toFixed(factor === 1 ? 0 : (scaled < 99.95) + (scaled < 9.995))} ${name}`;
}

/** Plotly reads tags and entities in any text that it is given. */
const plain = (text) => text.replace(/[&<>]/g, (character) => `&#${character.charCodeAt(0)};`);

function tail(text, length) {
  const characters = [...text];
  return characters.length > length ? `…${characters.slice(1 - length).join("")}` : text;
}

const color = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`).trim();

async function unpackPlotly() {
  const packed = atob(document.getElementById("plotly").textContent);
  const bytes = new Uint8Array(packed.length);
  for (let index = 0; index < bytes.length; index++) bytes[index] = packed.charCodeAt(index);
  const source = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  const script = document.createElement("script");
  script.textContent = await new Response(source).text();
  document.head.append(script);
}

/** The devices' lines, then the host's: each group has a scale of its own. */
function panelsOf(run) {
  return [true, false]
    .map((onDevice) => run.lines.filter((line) => line.on_device === onDevice))
    .filter((lines) => lines.length > 0)
    .map((lines) => ({
      lines,
      peak: Math.max(1, ...lines.flatMap((line) => line.points.map(([, bytes]) => bytes))),
      limits: [...new Set(lines.map((line) => line.limit_bytes).filter(Boolean))],
    }));
}

const hasFarLimit = (panel) => Math.max(...panel.limits) > panel.peak * MAX_HEADROOM;

function lineTrace(run, line, time, size) {
  const describe = ([at, bytes, moment, path]) => {
    const level = `${moment === "bound" ? "≥" : ""}${format(SIZES, bytes)}`;
    const share = line.limit_bytes ? ` (${((bytes * 100) / line.limit_bytes).toFixed(1)}%)` : "";
    const scope = path === null ? "a scope" : plain(run.paths[path]);
    const edge = EDGES[moment];
    const inCall = edge ? `${edge} ${scope}, ${format(TIMES, at)}` : `peak in ${scope}`;
    const when = moment === "sample" ? `at ${format(TIMES, at)}` : inCall;
    return `<b>${plain(line.label)} ${level}</b>${share}<br>${when}`;
  };
  return {
    type: "scatter",
    mode: line.points.length < 50 ? "lines+markers" : "lines",
    name: plain(line.label),
    x: line.points.map(([at]) => at / time.factor),
    y: line.points.map(([, bytes]) => bytes / size.factor),
    hovertext: line.points.map(describe),
    hoverinfo: "text",
    line: { width: 1.5, color: color("lines").split(" ").at(run.lines.indexOf(line) % 8) },
  };
}

/** One bar for each of `bars`: a lane, a start, an end and what to say of it. */
function barTrace(run, bars, time, fill) {
  const names = run.lanes.map(({ path }) => plain(run.paths[path]));
  return {
    type: "bar",
    orientation: "h",
    showlegend: false,
    y: bars.map(([lane]) => lane),
    base: bars.map(([, start]) => start / time.factor),
    x: bars.map(([, start, end]) => Math.max(end - start, 1) / time.factor),
    hovertext: bars.map(([lane, , , what]) => `<b>${names[lane]}</b><br>${what}`),
    hoverinfo: "text",
    width: 0.7,
    // The outline keeps a call that is thinner than a pixel in sight.
    marker: { color: fill, opacity: 0.75, line: { color: fill, width: 1 } },
  };
}

function laneTraces(run, time) {
  const finished = run.lanes.flatMap(({ bars }, lane) =>
    bars.map(([start, end, calls, total]) => {
      const took = format(TIMES, total);
      return [lane, start, end, calls === 1 ? took : `${calls} calls, ${took} together`];
    }),
  );
  const open = run.lanes.flatMap(({ open_since_ns: start }, lane) =>
    start === null ? [] : [[lane, start, run.end_ns, "open when the run ended"]],
  );
  const openTrace = barTrace(run, open, time, color("bad"));
  openTrace.marker.line.width = 3;
  return [barTrace(run, finished, time, color("lane")), openTrace];
}

/** A dashed line where the limit is on the scale, and its figure either way. */
function markLimits(layout, panel, axis, top, size) {
  const font = { color: color("bad"), size: 12 };
  const label = { xref: "paper", x: 0, xanchor: "left", yref: axis, showarrow: false, font };
  for (const limit of panel.limits.filter((limit) => limit <= top)) {
    const y = limit / size.factor;
    const line = { color: color("bad"), width: 1, dash: "dash" };
    layout.shapes.push({ type: "line", xref: "paper", x0: 0, x1: 1, yref: axis, y0: y, y1: y, line });
    layout.annotations.push({ ...label, y, yanchor: "top", text: `limit ${format(SIZES, limit)}` });
  }
  const above = panel.limits.filter((limit) => limit > top).map((limit) => format(SIZES, limit));
  if (above.length > 0) {
    const text = `↑ limit ${above.join(", ")}`;
    layout.annotations.push({ ...label, yref: `${axis} domain`, y: 1, yanchor: "top", text });
  }
}

function draw(element, run, toLimit) {
  const panels = panelsOf(run);
  const narrow = element.clientWidth < 600;
  const time = unitFor(TIMES, run.end_ns / 2);
  const margin = Math.max(run.end_ns - run.start_ns, 100) / 100;
  const lanesHeight = run.lanes.length * LANE;
  const height = panels.length * (PANEL + GAP) + lanesHeight;
  const axisStyle = { gridcolor: color("rule"), zeroline: false, automargin: true, fixedrange: true };
  const layout = {
    height: TOP + height + BOTTOM,
    margin: { t: TOP, b: BOTTOM, l: 8, r: 12 },
    paper_bgcolor: color("page"),
    plot_bgcolor: color("page"),
    font: { color: color("muted"), family: "system-ui, sans-serif", size: narrow ? 10 : 12 },
    showlegend: true,
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
    hovermode: "closest",
    hoverdistance: 60,
    hoverlabel: { bgcolor: color("page"), font: { color: color("text") }, bordercolor: color("muted") },
    barmode: "overlay",
    // Keeps the reader's zoom when the chart is drawn again.
    uirevision: true,
    xaxis: {
      ...axisStyle,
      fixedrange: false,
      anchor: "free",
      position: 0,
      range: [run.start_ns - margin, run.end_ns + margin].map((at) => at / time.factor),
      ticksuffix: ` ${time.name}`,
    },
    shapes: [],
    annotations: [],
  };

  const traces = laneTraces(run, time);
  layout.yaxis = {
    ...axisStyle,
    visible: run.lanes.length > 0,
    domain: [0, Math.max(lanesHeight, 1) / height],
    range: [run.lanes.length - 0.5, -0.5],
    showgrid: false,
    ticklabelstandoff: 6,
    tickvals: run.lanes.map((_, lane) => lane),
    ticktext: run.lanes.map(({ path }) => plain(tail(run.paths[path], narrow ? 14 : 32))),
  };
  panels.forEach((panel, index) => {
    const fitsLimit = toLimit || !hasFarLimit(panel);
    const top = Math.max(panel.peak * 1.1, ...(fitsLimit ? panel.limits : []));
    const size = unitFor(SIZES, top / 2);
    const [axis, upper] = [`y${index + 2}`, height - index * (PANEL + GAP)];
    layout[`yaxis${index + 2}`] = {
      ...axisStyle,
      domain: [(upper - PANEL) / height, upper / height],
      range: [0, (top * 1.02) / size.factor],
      ticklabelstandoff: 6,
      ticksuffix: ` ${size.name}`,
    };
    markLimits(layout, panel, axis, top, size);
    traces.push(...panel.lines.map((line) => ({ ...lineTrace(run, line, time, size), yaxis: axis })));
  });

  element.style.height = `${layout.height}px`;
  return Plotly.react(element, traces, layout, OPTIONS);
}

const plotly = unpackPlotly();

async function show(figure) {
  const element = figure.querySelector(".chart");
  const toLimit = figure.querySelector("input");
  const run = JSON.parse(figure.querySelector("script").textContent);
  toLimit.parentElement.hidden = !panelsOf(run).some(hasFarLimit);
  try {
    await plotly;
    await draw(element, run, toLimit.checked);
    figure.dataset.drawn = "";
  } catch (error) {
    element.textContent = `The chart could not be drawn: ${error}`;
  }
}

for (const figure of document.querySelectorAll("figure")) {
  const section = figure.closest("details");
  const refresh = () => section.open && show(figure);
  section.addEventListener("toggle", refresh);
  figure.addEventListener("change", refresh);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", refresh);
  refresh();
}
