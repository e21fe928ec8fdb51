// The list beside the chart, of who held a memory at one moment.

const EDGES = { entry: "entering", exit: "leaving" };
const BASES = {
  sample: "Who held it then:",
  peak: "Who held it at the highest point, apart from memtrace:",
  refusal: "Who held it when the allocation failed:",
};
const NO_OWNERS = {
  rss: "This recording does not divide RSS into its parts.",
  whole_card: "The whole card has no owners: it also counts other processes.",
  heap: "This recording does not say who held the heap.",
  vram: "This recording does not say who held it. That takes the CUDA listener.",
};

/** `entering train_step`, or nothing for a level that was read apart from any call. */
function whereabouts({ kind, scope }) {
  return kind === "sample" ? "" : `${EDGES[kind] ?? "peak in"} ${scope ?? "a scope"}`;
}

/** A call's peak is drawn in its middle, since its time is not on record. */
const isTimed = ({ kind }) => !["peak", "bound"].includes(kind);

const levelOf = ({ kind, bytes }, steps) => `${kind === "bound" ? "≥" : ""}${size(bytes, steps.bytes)}`;

/** A path that wraps after a slash rather than inside a name. */
function breakable(path) {
  return path.split(/(?<=\/)/).flatMap((segment) => [segment, element("wbr", {})]);
}

function swatch(fill, style = "") {
  return element("i", { className: `swatch ${style}`, style: `--color: ${fill}` });
}

/** `steps` are how finely the chart tells time and size. `opener` gives what a click on an owner does. */
function describeMoment(panel, { memory, moment, landmark, steps, opener }) {
  const part = (selector) => panel.querySelector(selector);
  const reading = moment.owners ? moment : (landmark?.reading ?? memory.readingNear(moment.at));
  part("h3").textContent = `${levelOf(moment, steps)} at ${isTimed(moment) ? "" : "≈"}${time(moment.at, steps.time)}`;
  part(".place").textContent = landmark?.place || whereabouts(moment);
  part(".basis").textContent = reading ? basisOf(reading, moment, steps) : (NO_OWNERS[memory.resource] ?? "");
  part(".owners").replaceChildren(...(reading ? ownerRows(memory, reading, opener) : []));
  memory.landmarks.forEach((it, index) => (part(".landmarks").children[index].ariaPressed = it === landmark));
}

function basisOf(reading, moment, steps) {
  if (reading === moment) return BASES[reading.basis];
  const when = `${time(Math.abs(reading.at - moment.at))} ${reading.at < moment.at ? "earlier" : "later"}`;
  return `Owners were not read then. This is who held ${size(reading.bytes, steps.bytes)}, ${when}:`;
}

function ownerRows(memory, { bytes: total, owners }, opener) {
  const named = owners.filter(({ path }) => path !== OTHER_OWNERS);
  const rest = named.reduce((left, { bytes }) => left - bytes, total);
  const others = { path: OTHER_OWNERS, bytes: rest, estimated: owners.some((it) => it.estimated) };
  return [...named, ...(rest > 0 ? [others] : [])].map(({ path, source, bytes, estimated }) => {
    const [share, onclick] = [(bytes * 100) / total, opener(path)];
    const [tag, link] = onclick ? ["button", { onclick, title: "Show its call stacks" }] : ["span", {}];
    return element(
      "li",
      {},
      swatch(memory.colorOf(path)),
      element(tag, link, ...breakable(path)),
      element("b", {}, `${estimated ? "≈" : ""}${size(bytes)}`),
      element("small", { title: source ?? "" }, tail(source ?? "", 28)),
      element("small", {}, share < 0.5 ? "<1%" : `${share.toFixed(0)}%`),
    );
  });
}
