// Draws the timeline. Only what is in view is drawn, and of like bars within one pixel only the first.

const ROW_NAMES = { pressure: "CPU pressure", span: "spans", process: "children", service: "services", leak: "leaks" };
const LABEL_FONT = `11px ${getComputedStyle(document.body).fontFamily}`;
const FRAMED = new Set(["leak", "not_run", "flaky", "xpassed"]); // notable, but no failure: pale, with a frame
const DIMMED = 0.2;

function rowName(row) {
  if (row.kind === "tests") return row.lane;
  return `${row.opensLane ? row.lane : ""} ${ROW_NAMES[row.kind] ?? row.kind}`.trim();
}

class Painter {
  #colours = new Map();

  constructor(canvas, run, view) {
    Object.assign(this, { canvas, run, view, pen: canvas.getContext("2d") });
    addEventListener("themechange", () => this.#colours.clear());
  }

  /** A mark's colour, or one of the style sheet's own, as the present theme resolves it. */
  #colour(name) {
    if (!this.#colours.has(name)) {
      const probe = document.body.appendChild(element(`span.${name}`));
      probe.style.color = `var(--${name}, var(--tone))`;
      this.#colours.set(name, getComputedStyle(probe).color);
      probe.remove();
    }
    return this.#colours.get(name);
  }

  #fill(colour, alpha, x, y, width, height) {
    Object.assign(this.pen, { fillStyle: this.#colour(colour), globalAlpha: alpha }).fillRect(x, y, width, height);
  }

  #write(text, colour, x, y, { align = "left", bold = false } = {}) {
    const font = bold ? `bold ${LABEL_FONT}` : LABEL_FONT;
    Object.assign(this.pen, { fillStyle: this.#colour(colour), globalAlpha: 1, textAlign: align, font });
    this.pen.fillText(text, x, y + 0.5);
  }

  #outline(colour, lineWidth, dashes, ...box) {
    Object.assign(this.pen, { strokeStyle: this.#colour(colour), lineWidth }).setLineDash(dashes);
    this.pen.strokeRect(...box);
  }

  /** As much of a text as fits, or nothing where that would be a stub. */
  #fitted(text, room) {
    const most = Math.floor(room / 3);
    let kept = text.slice(0, most);
    this.pen.font = LABEL_FONT;
    for (let width; (width = this.pen.measureText(kept).width) > room - 6 && kept; ) {
      kept = kept.slice(0, Math.min(kept.length - 1, Math.ceil((kept.length * room) / width)));
    }
    if (kept === text) return text;
    return kept.length < 7 ? "" : `${kept.slice(0, -1)}…`;
  }

  widestName() {
    this.pen.font = `bold ${LABEL_FONT}`;
    return this.view.rows.reduce((widest, row) => Math.max(widest, this.pen.measureText(rowName(row)).width), 40);
  }

  /** `outlined` are the bars of what is open, `cursor` is the keyboard's bar, and `stretch` is being dragged out. */
  paint({ outlined, cursor, stretch }) {
    const { canvas, pen, view } = this;
    canvas.width = Math.round(view.width * devicePixelRatio);
    canvas.height = Math.round(view.height * devicePixelRatio);
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.textBaseline = "middle";

    const ticks = view.ticks();
    for (const time of ticks.times) this.#fill("line", 0.55, Math.round(view.xOf(time)), 0, 1, view.height);
    this.#burstBands();
    pen.translate(0, -view.scroll);
    for (const row of view.rows) {
      if (row.top + row.height > view.scroll && row.top < view.scroll + view.height) this.#row(row);
    }
    for (const bar of outlined) this.#ring(bar, "ink", []);
    if (cursor) this.#ring(cursor, "blue", [4, 2]);
    pen.translate(0, view.scroll);
    this.#axis(ticks);
    if (stretch) this.#fill("blue", 0.2, stretch[0], 0, stretch[1] - stretch[0], view.height);
  }

  #axis({ times, decimals }) {
    const { view } = this;
    this.#fill("panel", 1, 0, 0, view.width, AXIS_HEIGHT);
    this.#fill("line", 1, 0, AXIS_HEIGHT - 1, view.width, 1);
    for (const time of times) {
      const align = view.xOf(time) > view.width - 30 ? "right" : "center";
      this.#write(showMoment(time, decimals), "quiet", view.xOf(time), AXIS_HEIGHT / 2, { align });
    }
  }

  #burstBands() {
    for (const bar of this.run.rows.flatMap((row) => (row.kind === "bursts" ? row.bars : []))) {
      const [left, right] = this.view.edges(bar);
      const rows = this.view.rows.filter((row) => row.machine === bar.row.machine);
      const [top, bottom] = [rows[0].top, rows.at(-1).top + rows.at(-1).height];
      if (this.view.holds(bar)) this.#fill("burst", 0.1, left, top - this.view.scroll, right - left, bottom - top);
    }
  }

  #row(row) {
    const { view } = this;
    if (row.opensLane && row !== view.rows[0]) this.#fill("line", 1, 0, row.top - LANE_GAP / 2, view.width, 1);
    if (row.opensKind) {
      const bold = row.kind === "tests";
      const x = row.lane && !row.opensLane ? 18 : 10;
      const y = row.top + (row.kind === "pressure" ? 9 : row.height / 2);
      this.#write(this.#fitted(rowName(row), view.left - x), bold ? "ink" : "quiet", x, y, { bold });
    }
    if (row.kind === "pressure") return this.#pressure(row);

    const layers = this.#layers(row);
    view.findCrowds(row, [...layers[0].filter((bar) => !isRoutine(bar)), ...layers[3]]);
    layers.forEach((bars, layer) => this.#layer(bars, layer ? 1 : DIMMED));
  }

  /** Bars of one mark that overlap on the screen are drawn as one band. Each leak still shows its start. */
  #layer(bars, alpha) {
    const latest = {};
    for (const bar of bars) {
      const [left, right] = this.view.edges(bar).map(Math.round);
      const [leftBefore, covered] = latest[bar.mark] ?? [-Infinity, -Infinity];
      const overlaid = bar.mark === "leak" && left > leftBefore + 3;
      if (right <= covered && !overlaid) continue;
      if (left >= covered || overlaid) this.#bar(bar, alpha, left, right - left > 3 ? right - left - 1 : right - left);
      else this.#bar(bar, alpha, covered, right - covered);
      latest[bar.mark] = [left, right];
    }
  }

  /** The bars in view, bottom layer first: those that the search left out, routine ones, notable ones, bare signs. */
  #layers(row) {
    const { run, view } = this;
    const layers = [[], [], [], []];
    for (const bar of row.bars) {
      if (!view.holds(bar)) continue;
      if (run.isDimmed(bar)) layers[0].push(bar);
      else if (isRoutine(bar)) layers[1].push(bar);
      else layers[bar.duration * view.scale > SIGN_WIDTH ? 2 : 3].push(bar);
    }
    return layers;
  }

  #bar(bar, alpha, left, width) {
    const routine = isRoutine(bar);
    const framed = FRAMED.has(bar.mark);
    const solid = !routine && !framed;
    const inset = routine && bar.row.kind === "tests" ? (bar.mark === "passed" ? 4 : 8) : 2;
    const [top, height] = [bar.row.top + inset, bar.row.height - 2 * inset];

    if (!routine) this.#fill("panel", 1, left, top, width, height);
    this.#fill(bar.mark, alpha * (solid ? 1 : width < 3 ? 0.45 : 0.24), left, top, width, height);
    if (framed) {
      this.pen.globalAlpha = alpha;
      this.#outline(bar.mark, 1, bar.mark === "leak" ? [3, 2] : [], left + 0.5, top + 0.5, width - 1, height - 1);
    }
    if (width >= SIGN_WIDTH - 2) this.#caption(bar, left, width, solid, alpha);
  }

  #caption(bar, left, width, solid, alpha) {
    const middle = bar.row.top + bar.row.height / 2;
    const { sign } = this.run.marks[bar.mark];
    const room = width - SIGN_WIDTH - 4;
    const label = room > 30 ? this.#fitted(this.#label(bar), room) : "";
    const x = left + (label ? SIGN_WIDTH / 2 + 2 : width / 2);
    const ink = (colour) => (alpha < 1 ? "quiet" : solid ? "panel" : colour); // a dimmed bar can still be read
    this.#write(sign, ink(bar.mark), x, middle, { align: "center" });
    if (label) this.#write(label, ink("ink"), left + SIGN_WIDTH + 3, middle);
  }

  #label(bar) {
    if (bar.row.kind !== "tests") return bar.label ?? "";
    const test = this.run.tests[bar.test];
    const name = test.id.replace(/^[^[]*::/, "");
    return test.bars.length > 1 ? `#${bar.attempt + 1} ${name}` : name;
  }

  #pressure(row) {
    const { view } = this;
    const [floor, full] = [row.top + row.height - 2, row.height - 4];
    const peaks = new Float32Array(Math.ceil(view.width) + 1);
    let before = 0;
    for (const [at, share] of this.run.pressure) {
      const last = Math.min(view.xOf(at), view.right);
      for (let x = Math.floor(Math.max(view.xOf(before), view.left)); x < last; x++) peaks[x] = Math.max(peaks[x], share);
      before = at;
    }
    peaks.forEach((share, x) => share && this.#fill("quiet", 0.45, x, floor - share * full, 1, share * full));
    this.#fill("quiet", 0.45, view.left, floor, view.right - view.left, 1);
    const peak = peaks.reduce((most, share) => Math.max(most, share));
    this.#write(`peak ${showShare(peak)}`, "quiet", 18, row.top + 23);
  }

  #ring(bar, colour, dashes) {
    if (!this.view.holds(bar)) return;
    const [left, right] = this.view.edges(bar).map(Math.round);
    this.pen.globalAlpha = 1;
    this.#outline(colour, 2, dashes, left - 2, bar.row.top, right - left + 4, bar.row.height);
  }
}
