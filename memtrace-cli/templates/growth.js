// Draws a scope's peak against a field. A stem reaches down to the lowest peak with that value.

function drawGrowth(figure) {
  const { field, dots } = JSON.parse(figure.querySelector("script").textContent);
  const describe = ([value, low, high, calls, isExact]) => {
    const lowest = size(low) === size(high) ? "" : `, the lowest ${size(low)}`;
    const count = calls === 1 ? "1 call" : `${calls} calls`;
    return `<b>${plain(field)} = ${value}: ${isExact ? "" : "≥"}${size(high)}</b><br>${count}${lowest}`;
  };
  const trace = {
    type: "scatter",
    mode: "markers",
    x: dots.map(([value]) => value),
    y: dots.map(([, , high]) => high),
    hovertext: dots.map(describe),
    hoverinfo: "text",
    marker: { color: color("accent"), size: 8, symbol: dots.map((dot) => (dot[4] ? "circle" : "triangle-up")) },
    error_y: {
      symmetric: false,
      array: dots.map(() => 0),
      arrayminus: dots.map(([, low, high]) => high - low),
      color: faded(color("accent"), 0.35),
      width: 0,
    },
  };
  const range = [0, Math.max(...trace.y) * 1.1];
  const [chart, ticks] = [figure.querySelector(".chart"), sizeTicks(range, 5)];
  const layout = {
    ...baseLayout(chart.clientWidth, 250),
    margin: { t: 4, b: 44, l: marginFor(ticks), r: 8 },
    dragmode: false,
    xaxis: { ...baseAxis(), rangemode: "tozero", title: { text: plain(field), font: { size: 12 } } },
    yaxis: { ...baseAxis(), ...ticks, range },
  };
  return Plotly.react(chart, [trace], layout, PLOT_OPTIONS);
}

for (const figure of document.querySelectorAll("figure.growth")) keepDrawn(figure, () => drawGrowth(figure));

