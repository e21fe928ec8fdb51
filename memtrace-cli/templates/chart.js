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
    canvas.addEventListener("click", ({ clientX }) => {
      if (!this.moment || Math.abs(clientX - pressedAt) > 4) return;
      const share = (clientX - canvas.getBoundingClientRect().x - this.plot.left) / this.plot.width;
      this.pick(this.memory.nearest(this.range[0] + share * (this.range[1] - this.range[0])));
    });
    canvas.addEventListener("keydown", ({ key }) => {
      const [moments, offset] = [this.memory?.moments ?? [], { ArrowLeft: -1, ArrowRight: 1 }[key]];
      this.pick(moments[moments.indexOf(this.moment) + offset] ?? this.moment);
    });
  }

  /** Shows another memory, at its first landmark. */
  choose(index) {
    const memory = (this.memory = this.memories[index]);
    this.tiles.forEach((tile, at) => (tile.ariaPressed = at === index));
    this.moment = memory?.landmarks[0]?.moment;
    this.part(".moment").hidden = !this.moment;
    const button = ({ name, moment }) => element("button", { onclick: () => this.goTo(moment) }, name);
    this.part(".landmarks").replaceChildren(...(memory?.landmarks ?? []).map(button));
    const title = memory ? `${memory.label} ${memory.hasOwners ? "by owner" : "over time"}` : "Scopes over time";
    this.part(".tools h2").textContent = title;
    this.part(".tools label").hidden = !memory || !isLimitFar(memory);
    // RSS goes with the heap, unless it is so much larger that it would flatten it.
    const isBeside = (it) => it.resource === "rss" && it.peakBytes <= memory.peakBytes * 2;
    this.beside = memory?.resource === "heap" ? this.memories.find(isBeside) : undefined;
    this.zoom(this.range);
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

  goTo(moment) {
    this.moment = moment;
    if (!this.isInView(moment)) this.range = this.whole;
    this.draw();
  }

  pick(moment) {
    this.moment = moment;
    const [cursor, [from, to]] = [this.part(".cursor"), this.range];
    cursor.hidden = !this.isInView(moment);
    if (!moment) return;
    const left = this.plot.left + ((moment.at - from) / (to - from)) * this.plot.width;
    cursor.style.cssText = `left: ${left}px; top: ${TOP_MARGIN}px; height: ${this.plot.height}px`;
    this.memory.describe(this.part(".moment"), moment, this.plot.step);
  }

  async draw() {
    const [chart, isZoomed] = [this.part(".chart"), this.range !== this.whole];
    const toLimit = this.part(".tools input").checked && !this.part(".tools label").hidden;
    const width = this.part(".canvas").clientWidth;
    const { traces, layout, step, panel } = drawing({ ...this, isZoomed, toLimit, width });
    this.plot = { left: layout.margin.l, width: width - layout.margin.l - layout.margin.r, height: panel, step };
    this.part(".key").replaceChildren(...this.key(isZoomed, layout.yaxis.range[0] > 0));
    for (const button of this.part(".tools").querySelectorAll("button")) {
      button.disabled = !isZoomed && button.dataset.act !== "in";
    }
    this.pick(this.moment);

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
  key(isZoomed, isOffZero) {
    const { memory, beside, run, range } = this;
    const item = (...children) => element("li", {}, ...children);
    const anyLane = (key) => run.lanes.some((lane) => lane[key] !== null);
    const stretch = memory?.stretch_ns;
    const merged = () => {
      const text = `Readings are merged into stretches of ${time(stretch)}, each with its highest and lowest.`;
      if (range[1] - range[0] > stretch * FEW_STRETCHES) return item(text);
      return element("li", { className: "urgent" }, `${text} For single calls, use memtrace trace.`);
    };
    const isListed = (band) => band.bytes >= memory.peakBytes / 200;
    return [
      ...(memory?.bands ?? []).filter(isListed).map(({ path }) => item(swatch(memory.colorOf(path)), path)),
      memory?.hasOtherOwners && item(swatch(color("lane")), OTHER_OWNERS),
      memory?.hasOwners && item(swatch(faded(color("lane"), 0.35)), "owner not known"),
      beside && !isZoomed && item(swatch(color("muted"), "dotted"), "RSS"),
      anyLane("open_since_ns") && item(swatch(color("bad")), "open when the run ended"),
      anyLane("lost_since_ns") && item(swatch(color("warn")), "a call whose end may be on a damaged line"),
      isOffZero && item("The axis does not start at 0."),
      stretch > 0 && merged(),
      element("li", { className: "how" }, "Click a moment; drag to zoom."),
    ].filter(Boolean);
  }
}

for (const figure of document.querySelectorAll("figure.timeline")) {
  let timeline;
  keepDrawn(figure, () => (timeline ??= new Timeline(figure)).draw());
}

