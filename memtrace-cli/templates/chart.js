// The chart of a run's memory over time: which memory, which range of time, which moment.

/** A zoom stops at this many stretches of merged readings, since less would be a bare line. */
const MIN_STRETCHES = 6;
/** With fewer than this in view, the merging shapes what is seen. */
const FEW_STRETCHES = 100;

class Timeline {
  constructor(figure) {
    this.run = JSON.parse(figure.querySelector("script").textContent);
    this.memories = this.run.lines.map((line) => new Memory(line, this.run));
    figure.querySelector(".tiles").after(document.getElementById("timeline").content.cloneNode(true));
    this.part = (selector) => figure.querySelector(selector);
    this.flames = flames.filter((flame) => flame.figure.parentElement.parentElement === figure.parentElement);
    this.tiles = [...this.part(".tiles").children];
    const margin = Math.max(this.run.end_ns - this.run.start_ns, 200) / 200;
    this.whole = [this.run.start_ns, this.run.end_ns + margin];
    this.range = this.whole;
    this.choose(this.run.subject);
    this.listen();
  }

  listen() {
    const redrawAfter = (change) => (event) => {
      change(event);
      this.draw();
    };
    this.tiles.forEach((tile, index) => tile.addEventListener("click", redrawAfter(() => this.choose(index))));
    this.part(".tools input").addEventListener("change", () => this.draw());
    for (const button of this.part(".tools").querySelectorAll("button")) {
      button.addEventListener("click", redrawAfter(() => this.move(button.dataset.act)));
    }

    const canvas = this.part(".canvas");
    let pressedAt;
    canvas.addEventListener("pointerdown", ({ clientX }) => (pressedAt = clientX), { capture: true });
    canvas.addEventListener("click", ({ clientX, clientY }) => {
      if (!this.moment || Math.abs(clientX - pressedAt) > 4) return;
      const box = canvas.getBoundingClientRect();
      this.pick(this.momentNear(clientX - box.x, clientY - box.y));
      canvas.focus({ preventScroll: true });
    });
    canvas.addEventListener("keydown", (event) => {
      const [moments, offset] = [this.memory?.moments ?? [], { ArrowLeft: -1, ArrowRight: 1 }[event.key]];
      const next = moments[moments.indexOf(this.moment) + offset];
      if (!next) return;
      event.preventDefault();
      this.goTo({ moment: next });
    });
  }

  /** The moment that a hover shows at this pixel, or else the one that is nearest in time. */
  momentNear(x, y) {
    const { left, width, height, levels: [low, high], moments } = this.plot;
    const across = ({ at }) => left + ((at - this.range[0]) / (this.range[1] - this.range[0])) * width - x;
    const down = ({ bytes }) => TOP_MARGIN + ((high - bytes) / (high - low)) * height - y;
    const distance = (moment) => Math.hypot(across(moment), down(moment));
    const inView = moments.filter((moment) => this.isInView(moment));
    const closest = nearestOf(inView, distance) ?? this.moment;
    return distance(closest) <= HOVER_DISTANCE ? closest : (nearestOf(inView, (it) => Math.abs(across(it))) ?? closest);
  }

  /** Shows another memory, at its first landmark. */
  choose(index) {
    const memory = (this.memory = this.memories[index]);
    this.tiles.forEach((tile, at) => (tile.ariaPressed = at === index));
    this.select(memory?.landmarks[0] ?? {});
    this.part(".moment").hidden = !this.moment;
    const button = (landmark) => element("button", { onclick: () => this.goTo(landmark) }, landmark.name);
    this.part(".landmarks").replaceChildren(...(memory?.landmarks ?? []).map(button));
    const how = !memory?.hasOwners ? "over time" : memory.resource === "rss" ? "in parts" : "by owner";
    const title = memory ? `${memory.label} ${how}` : "Scopes over time";
    this.part(".tools h2").textContent = title;
    this.part(".tools label").hidden = !memory || !isLimitFar(memory);
    // RSS goes with the heap, unless it is so much larger that it would flatten it.
    const isBeside = (it) => it.resource === "rss" && it.peakBytes <= memory.peakBytes * 2;
    this.beside = memory?.resource === "heap" ? this.memories.find(isBeside) : undefined;
    this.zoom(this.isInView(this.moment) ? this.range : this.whole);
  }

  move(act) {
    const [from, to] = this.range;
    const span = to - from;
    const centre = this.isInView(this.moment) ? this.moment.at : from + span / 2;
    const around = (span) => [centre - span / 2, centre + span / 2];
    const shifted = (by) => [from + by, to + by];
    const ranges = { in: around(span / 4), out: around(span * 4), earlier: shifted(-span / 2), later: shifted(span / 2) };
    this.zoom(ranges[act] ?? this.whole);
  }

  zoom([from, to]) {
    const [start, end] = this.whole;
    const least = Math.max((this.memory?.stretch_ns ?? 0) * MIN_STRETCHES, 100);
    const span = Math.max(to - from, least);
    const left = Math.min(Math.max((from + to - span) / 2, start), end - span);
    this.range = span >= end - start ? this.whole : [left, left + span];
  }

  isInView(moment) {
    return moment?.at >= this.range[0] && moment.at <= this.range[1];
  }

  /** Chooses a landmark, or a bare `{ moment }`. A flame graph is shown only beside the list of its own moment. */
  select(choice) {
    this.moment = choice.moment;
    this.landmark = choice.name ? choice : this.memory?.landmarks.find((it) => it.moment === choice.moment);
    const flame = this.flameOf(this.landmark);
    for (const each of this.flames) each.figure.parentElement.hidden = each !== flame;
  }

  flameOf(landmark) {
    const isIt = ({ memory, moment }) => memory === this.memory?.label && moment === landmark?.graph;
    return this.flames.find(({ figure }) => isIt(figure.parentElement.dataset));
  }

  /** What a click on an owner does, if some landmark's graph has it. */
  opener(path) {
    const landmark = [this.landmark, ...this.memory.landmarks].find((it) => this.flameOf(it)?.barOf(path));
    const flame = this.flameOf(landmark);
    const open = () => {
      this.goTo(landmark);
      flame.zoom(flame.barOf(path));
      flame.figure.scrollIntoView({ block: "nearest" });
    };
    return landmark && open;
  }

  /** The view follows a moment that is outside it. */
  goTo(choice) {
    this.select(choice);
    if (this.isInView(this.moment)) return this.describe();
    const half = (this.range[1] - this.range[0]) / 2;
    this.zoom([this.moment.at - half, this.moment.at + half]);
    this.draw();
  }

  pick(moment) {
    this.select({ moment });
    this.describe();
  }

  describe() {
    const { memory, moment, landmark, plot, range: [from, to] } = this;
    this.part(".cursor").hidden = !this.isInView(moment);
    if (!moment) return;
    const left = plot.left + ((moment.at - from) / (to - from)) * plot.width;
    this.part(".cursor").style.cssText = `left: ${left}px; top: ${TOP_MARGIN}px; height: ${plot.height}px`;
    describeMoment(this.part(".moment"), { memory, moment, landmark, steps: plot.steps, opener: (path) => this.opener(path) });
  }

  async draw() {
    const [chart, isZoomed] = [this.part(".chart"), this.range !== this.whole];
    const toLimit = this.part(".tools input").checked && !this.part(".tools label").hidden;
    const width = this.part(".canvas").clientWidth;
    const { traces, layout, panel, drawn } = drawing({ ...this, isZoomed, toLimit, width });
    const { l: left, r: right } = layout.margin;
    this.plot = { left, width: width - left - right, height: panel, levels: layout.yaxis.range, ...drawn };
    this.part(".key").replaceChildren(...this.key());
    for (const button of this.part(".tools").querySelectorAll("button")) {
      button.disabled = !isZoomed && button.dataset.act !== "in";
    }
    // A zoom may have left the chosen moment behind.
    const highestInView = () => highestOf(drawn.moments.filter((moment) => this.isInView(moment)));
    if (this.moment && !this.isInView(this.moment)) this.select({ moment: highestInView() ?? this.moment });
    this.describe();

    const isFirst = !chart.on;
    const done = Plotly.react(chart, traces, layout, PLOT_OPTIONS);
    if (isFirst) chart.on("plotly_relayout", (change) => this.follow(change));
    await done;
  }

  /** Takes over a drag or a double click. */
  follow({ "xaxis.range[0]": from, "xaxis.range[1]": to, "xaxis.autorange": isReset }) {
    if (!isReset && from === undefined && to === undefined) return;
    this.zoom(isReset ? this.whole : [from ?? this.range[0], to ?? this.range[1]]);
    this.draw();
  }

  /** What the colours mean, and what the picture leaves out. */
  key() {
    const { memory, run, range, plot } = this;
    const item = (...children) => element("li", {}, ...children);
    const anyLane = (key) => run.lanes.some((lane) => lane[key] !== null);
    const stretch = memory?.stretch_ns;
    const merged = () => {
      const text = `Readings are merged into stretches of ${time(stretch)}, each with its highest and lowest.`;
      if (range[1] - range[0] > stretch * FEW_STRETCHES) return item(text);
      return element("li", { className: "urgent" }, `${text} For single calls, use memtrace trace.`);
    };
    return [
      ...(plot.owners ?? []).map((path) => item(swatch(memory.colorOf(path)), path)),
      memory?.hasOwners && item(swatch(faded(color("lane"), 0.35)), "not read between the columns"),
      plot.second && item(swatch(color("muted"), "dotted"), plot.second),
      anyLane("open_since_ns") && item(swatch(color("bad")), "open when the run ended"),
      anyLane("lost_since_ns") && item(swatch(color("warn")), "a call whose end may be on a damaged line"),
      plot.levels[0] > 0 && item("The axis does not start at 0, so what lies below it is not drawn."),
      stretch > 0 && merged(),
      element("li", { className: "how" }, "Click a moment, or step with the arrow keys; drag to zoom."),
    ].filter(Boolean);
  }
}

for (const figure of document.querySelectorAll("figure.timeline")) {
  let timeline;
  keepDrawn(figure, () => (timeline ??= new Timeline(figure)).draw());
}

