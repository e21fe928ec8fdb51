// What the charts share: plotly, the page's colours, and when to draw.

const PLOT_OPTIONS = { displayModeBar: false, doubleClick: "autosize", showTips: false };

/** In pixels. */
const HOVER_DISTANCE = 40;

/** Plotly reads tags and entities in any text that it is given. */
const plain = (text) => text.replace(/[&<>]/g, (character) => `&#${character.charCodeAt(0)};`);

const color = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`).trim();

/** A colour of the style sheet's, which has six digits, seen through. */
const faded = (hex, opacity) => hex + Math.round(opacity * 255).toString(16).padStart(2, "0");

function tail(text, length) {
  const characters = [...text];
  return characters.length > length ? `…${characters.slice(1 - length).join("")}` : text;
}

/** An element whose children are elements or text, never markup. */
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const plotly = (async () => {
  const packed = atob(document.getElementById("plotly").textContent);
  const bytes = new Uint8Array(packed.length);
  for (let index = 0; index < bytes.length; index++) bytes[index] = packed.charCodeAt(index);
  const source = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  document.head.append(element("script", { textContent: await new Response(source).text() }));
})();

function baseLayout(width, height) {
  return {
    width,
    height,
    paper_bgcolor: color("panel"),
    plot_bgcolor: color("panel"),
    font: { color: color("muted"), family: "system-ui, sans-serif", size: 11 },
    showlegend: false,
    hovermode: "closest",
    hoverdistance: HOVER_DISTANCE,
    hoverlabel: { bgcolor: color("panel"), bordercolor: color("lane"), font: { color: color("text") } },
  };
}

const baseAxis = () => ({ gridcolor: color("rule"), zeroline: false, fixedrange: true, ticklabelstandoff: 5 });

/** The left margin that an axis's labels need, in pixels. */
const marginFor = ({ ticktext }) => 14 + 6.6 * Math.max(5, ...ticktext.map((text) => text.length));

/** Calls `draw` once the figure is in sight, and whenever its width or the colour scheme changes. */
function keepDrawn(figure, draw) {
  let width = 0;
  const refresh = async () => {
    if (figure.closest("details:not([open])")) return;
    width = figure.clientWidth;
    try {
      await plotly;
      await draw();
      figure.dataset.drawn = "";
    } catch (error) {
      figure.append(element("p", {}, `The chart could not be drawn: ${error}`));
      throw error;
    }
  };
  new ResizeObserver(() => figure.clientWidth !== width && refresh()).observe(figure);
  figure.closest("details")?.addEventListener("toggle", refresh);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", refresh);
  // Plotly would take a swipe for a zoom, and the page could not be scrolled past a chart.
  const keepFromPlotly = (event) => event.stopPropagation();
  figure.addEventListener("touchstart", keepFromPlotly, { capture: true, passive: true });
}

