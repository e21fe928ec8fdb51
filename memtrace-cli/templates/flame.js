// Draws each `figure.flame` from the JSON in it. Names reach the page only as text.

/** Narrower bars, as a share of the width, are left out until a zoom widens them. */
const MIN_SHARE = 0.001;

/** A hue, unlike a scope's or a match's, that all the functions of one crate or library share. */
function hue(name) {
  const crate = name.match(/\w+(?=::)/)?.[0] ?? "";
  const mix = (hash, letter) => (hash * 31 + letter.codePointAt(0)) % 9973;
  return 20 + ([...crate].reduce(mix, 35) % 110);
}

/** Gives each bar its label, its parent, its path if it is a scope, and the bytes to the left of it. */
function layOut({ labels, bars }) {
  const latest = [];
  return bars.map(({ label, ...figures }) => {
    const parent = latest[figures.depth - 1];
    const start = parent?.next ?? 0;
    if (parent) parent.next += figures.bytes;
    const { name, kind } = labels[label];
    // A thread's second bar is the scope that it worked during.
    const path = kind === "scope" && (parent.path ? parent.path + (name.startsWith("during ") ? " " : "/") : "") + name;
    return (latest[figures.depth] = { ...labels[label], ...figures, parent, path, start, next: start });
  });
}

class Flame {
  constructor(figure) {
    const part = (selector) => figure.querySelector(selector);
    this.figure = figure;
    this.bars = layOut(JSON.parse(part("script").textContent));
    this.root = this.bars[0];
    this.area = part(".flame-bars");
    this.detail = part(".flame-detail");
    this.search = part("input");
    this.found = part("output");
    this.zoomOut = part(".flame-tools button");

    this.search.addEventListener("input", () => this.find());
    this.zoomOut.addEventListener("click", () => this.zoom(this.root));
    this.area.addEventListener("mouseleave", () => this.describe(this.zoomed));
    this.area.addEventListener("keydown", ({ key }) => key === "Escape" && this.zoom(this.root));
    this.zoom(this.root);
    figure.dataset.drawn = "";
  }

  /** The bar of an owner, whose name may have lost its start to an ellipsis. */
  barOf(owner) {
    const isIt = ({ path }) => path && (owner.startsWith("…") ? path.endsWith(owner.slice(1)) : path === owner);
    return this.bars.find(isIt);
  }

  /** Spreads `zoomed` over the whole width, under the bars around it. */
  zoom(zoomed) {
    const hadFocus = this.area.contains(document.activeElement);
    this.zoomed = zoomed;
    this.elements = new Map();
    const outer = [];
    for (let bar = zoomed.parent; bar; bar = bar.parent) outer.push(bar);
    for (const bar of outer.reverse()) this.draw(bar, 0, 1).classList.add("outer");
    this.draw(zoomed, 0, 1);

    let depth = zoomed.depth;
    for (const bar of this.bars.slice(this.bars.indexOf(zoomed) + 1)) {
      if (bar.depth <= zoomed.depth) break;
      if (bar.bytes < zoomed.bytes * MIN_SHARE) continue;
      this.draw(bar, (bar.start - zoomed.start) / zoomed.bytes, bar.bytes / zoomed.bytes);
      depth = Math.max(depth, bar.depth);
    }
    this.area.replaceChildren();
    this.elements.forEach((element) => this.area.append(element));
    this.area.style.setProperty("--rows", depth + 1);
    this.zoomOut.disabled = zoomed === this.root;
    if (hadFocus) this.elements.get(zoomed).focus();
    this.describe(zoomed);
    this.find();
  }

  draw(bar, left, width) {
    const element = document.createElement("button");
    element.className = bar.kind;
    element.textContent = element.title = bar.name;
    element.style.cssText = `left: ${left * 100}%; width: ${width * 100}%; --depth: ${bar.depth}`;
    if (bar.kind === "function") element.style.setProperty("--hue", hue(bar.name));
    element.addEventListener("click", () => this.zoom(bar));
    for (const event of ["mouseenter", "focus"]) {
      element.addEventListener(event, () => this.describe(bar));
    }
    this.elements.set(bar, element);
    return element;
  }

  describe(bar) {
    const lines = [`${this.amount(bar)}  ${bar.name}`, bar.source ?? ""];
    const span = (textContent) => Object.assign(document.createElement("span"), { textContent });
    this.detail.replaceChildren(...lines.map(span));
  }

  /** Marks the bars that match, and adds them up. One inside another counts once. */
  find() {
    const query = this.search.value.trim().toLowerCase();
    const has = (text) => text?.toLowerCase().includes(query) ?? false;
    const total = { bytes: 0, estimated: false };
    for (const bar of this.bars) {
      const endsThePath = bar.path && has(bar.path) && !(bar.parent.path && has(bar.parent.path));
      const matches = query !== "" && bar !== this.root && (has(bar.name) || has(bar.source) || endsThePath);
      this.elements.get(bar)?.classList.toggle("match", matches);
      bar.isCounted = matches || bar.parent?.isCounted;
      if (matches && !bar.parent.isCounted) {
        total.bytes += bar.bytes;
        total.estimated ||= bar.estimated;
      }
    }
    this.found.value = query && (total.bytes > 0 ? `${this.amount(total)} matches` : "no match");
  }

  /** `≈1.50 MiB (12.5%)`. The whole is exact, however it is divided. */
  amount(part) {
    const mark = part.estimated && part !== this.root ? "≈" : "";
    return `${mark}${size(part.bytes)} (${((100 * part.bytes) / (this.root.bytes || 1)).toFixed(1)}%)`;
  }
}

const flames = [...document.querySelectorAll("figure.flame")].map((figure) => new Flame(figure));
