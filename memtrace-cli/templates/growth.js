// Draws a scope's peak against a field, with the limit and the largest value that fits.

/** Beyond this many times the recorded figures, the answer would squash them into a corner of even axes. */
const MAX_EVEN_REACH = 8;

/** A stem reaches down to the lowest peak with that value. */
function peakTrace(field, dots) {
  const describe = ([value, low, high, calls, isExact]) => {
    const lowest = size(low) === size(high) ? "" : `, the lowest ${size(low)}`;
    const count = calls === 1 ? "1 call" : `${calls} calls`;
    return `<b>${plain(field)} = ${value}: ${isExact ? "" : "≥"}${size(high)}</b><br>${count}${lowest}`;
  };
  return {
    name: "peaks",
    x: dots.map(([value]) => value),
    y: dots.map(([, , high]) => high),
    hovertext: dots.map(describe),
    marker: { color: color("accent"), size: 8, symbol: dots.map((dot) => (dot[4] ? "circle" : "triangle-up")) },
    error_y: {
      symmetric: false,
      array: dots.map(() => 0),
      arrayminus: dots.map(([, low, high]) => high - low),
      color: faded(color("accent"), 0.35),
      width: 0,
    },
  };
}

/** They never reached a peak, so they stand at the top. */
function refusedTrace(field, values, top) {
  const hovertext = values.map((value) => `<b>${plain(field)} = ${value}</b><br>refused memory`);
  const marker = { color: color("bad"), size: 7, symbol: "x" };
  return { name: "refused", x: values, y: values.map(() => top), hovertext, marker };
}

function answerTrace({ largest, peak_bytes }) {
  const marker = { color: color("good"), size: 11, symbol: "diamond-open", line: { width: 2 } };
  return { name: "fits", x: [largest], y: [peak_bytes], hovertext: [`predicted: ≈${size(peak_bytes)}`], marker };
}

function drawGrowth(figure) {
  const { field, dots, refused, fits } = JSON.parse(figure.querySelector("script").textContent);
  const peaks = peakTrace(field, dots);
  const [highest, largest] = [Math.max(...peaks.y), Math.max(...peaks.x)];
  const top = Math.max(highest, fits?.limit_bytes ?? 0);
  const isLog = Math.max(top / highest, (fits?.largest ?? 0) / largest) > MAX_EVEN_REACH;
  const place = isLog ? Math.log10 : (value) => value;
  const range = isLog ? [Math.max(Math.min(...peaks.y), 1) / 2, top * 3] : [0, top * 1.12];
  const [chart, ticks] = [figure.querySelector(".chart"), (isLog ? logSizeTicks : sizeTicks)(range, 6)];
  const [type, title] = isLog ? ["log", `${field} (both axes are logarithmic)`] : ["linear", field];
  const layout = {
    ...baseLayout(chart.clientWidth, 270),
    margin: { t: 4, b: 44, l: marginFor(ticks), r: 12 },
    dragmode: false,
    xaxis: { ...baseAxis(), type, rangemode: "tozero", title: { text: plain(title), font: { size: 12 } } },
    yaxis: { ...baseAxis(), ...ticks, type, range: range.map(place) },
    shapes: [],
    annotations: [],
  };
  if (isLog) layout.xaxis.dtick = 1;
  const label = (value, bytes, text, tone, yshift) => {
    const where = { x: place(value), y: place(bytes), xanchor: "right", yshift };
    layout.annotations.push({ ...where, text: plain(text), showarrow: false, font: { color: color(tone), size: 12 } });
  };
  const traces = [peaks, refusedTrace(field, refused, top)];
  if (refused.length > 0) label(Math.max(...refused), top, "refused", "bad", 12);
  if (fits) {
    traces.push(answerTrace(fits));
    markLimit(layout, fits.limit_bytes, place);
    label(fits.largest, fits.peak_bytes, `fits: ${field}=${fits.largest}${fits.held}`, "good", -16);
  }
  const asMarkers = (trace) => ({ type: "scatter", mode: "markers", hoverinfo: "text", ...trace });
  return Plotly.react(chart, traces.map(asMarkers), layout, PLOT_OPTIONS);
}

for (const figure of document.querySelectorAll("figure.growth")) keepDrawn(figure, () => drawGrowth(figure));
