// Draws the timeline. Only what is in view is drawn, and of the routine bars within one pixel only the first.

const ROW_NAMES = { pressure: "CPU pressure", span: "spans", process: "children", service: "services", leak: "leaks" };
const LABEL_FONT = `11px ${getComputedStyle(document.body).fontFamily}`;
const DIMMED = 0.2;

const rowName = (row) => (row.kind === "tests" ? row.lane : (ROW_NAMES[row.kind] ?? row.kind));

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

  #write(text, colour, x, y, { align = "left", alpha = 1, bold = false } = {}) {
    const font = bold ? `bold ${LABEL_FONT}` : LABEL_FONT;
    Object.assign(this.pen, { fillStyle: this.#colour(colour), globalAlpha: alpha, textAlign: align, font });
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
      if (this.view.holds(bar)) this.#fill("burst", 0.1, left, 0, right - left, this.view.height);
    }
  }

  #row(row) {
    const { view } = this;
    if (row.opensLane && row !== view.rows[0]) this.#fill("line", 1, 0, row.top - LANE_GAP / 2, view.width, 1);
    if (row.opensKind) {
      const bold = row.kind === "tests";
      const name = row.opensLane && row.lane && !bold ? `${row.lane} ${rowName(row)}` : rowName(row);
      const x = row.lane && !row.opensLane ? 18 : 10;
      this.#write(this.#fitted(name, view.left - x), bold ? "ink" : "quiet", x, row.top + row.height / 2, { bold });
    }
    if (row.kind === "pressure") return this.#pressure(row);

    const notable = [];
    let covered = -Infinity;
    for (const bar of row.bars) {
      if (!view.holds(bar)) continue;
      const dimmed = this.run.testOf(bar)?.matches === false;
      if (!isRoutine(bar) || (!dimmed && this.run.filtered)) notable.push([bar, dimmed]);
      else if (view.xOf(bar.end) > covered) covered = this.#bar(bar, dimmed, covered);
    }
    // What matters goes on top, and what the search found on top of that.
    notable.sort(([one, oneDimmed], [other, otherDimmed]) => otherDimmed - oneDimmed || isRoutine(other) - isRoutine(one));
    let [lastX, lastMark] = [];
    for (const [bar, dimmed] of notable) {
      const x = Math.round(view.xOf(bar.end));
      if (x !== lastX || bar.mark !== lastMark) this.#bar(bar, dimmed, -Infinity);
      [lastX, lastMark] = [x, bar.mark];
    }
  }

  /** Draws a bar from no further left than `covered`, and returns where it ends. */
  #bar(bar, dimmed, covered) {
    const edges = this.view.edges(bar);
    const left = Math.max(Math.round(edges[0]), covered);
    const end = Math.max(Math.round(edges[1]), left + 1);
    const width = end - left > 3 && isRoutine(bar) ? end - left - 1 : end - left;
    const alpha = dimmed ? DIMMED : 1;
    const solid = !isRoutine(bar) && !["leak", "not_run", "flaky", "xpassed"].includes(bar.mark);
    const hollow = ["skipped", "xfailed"].includes(bar.mark); // lower too, which tells them apart at any width
    const inset = bar.row.kind !== "tests" ? 2 : hollow ? 8 : isRoutine(bar) ? 4 : 2;
    const [top, height] = [bar.row.top + inset, bar.row.height - 2 * inset];

    if (!isRoutine(bar)) this.#fill("panel", alpha, left - 1, top, width + 2, height);
    this.#fill(bar.mark, alpha * (solid ? 1 : width < 4 ? 0.5 : 0.24), left, top, width, height);
    if (!solid && !isRoutine(bar)) {
      this.pen.globalAlpha = alpha;
      this.#outline(bar.mark, 1, bar.mark === "leak" ? [3, 2] : [], left + 0.5, top + 0.5, width - 1, height - 1);
    }
    if (width >= SIGN_WIDTH - 1) this.#caption(bar, left, width, solid, alpha);
    return end;
  }

  #caption(bar, left, width, solid, alpha) {
    const middle = bar.row.top + bar.row.height / 2;
    const { sign } = this.run.marks[bar.mark];
    const room = width - SIGN_WIDTH - 4;
    const label = room > 30 ? this.#fitted(this.#label(bar), room) : "";
    const x = left + (label ? SIGN_WIDTH / 2 + 2 : width / 2);
    this.#write(sign, solid ? "panel" : bar.mark, x, middle, { align: "center", alpha });
    if (label) this.#write(label, solid ? "panel" : "ink", left + SIGN_WIDTH + 3, middle, { alpha });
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
    this.#write(`peak ${showShare(peak)}`, "ink", view.right - 3, row.top + 8, { align: "right" });
  }

  #ring(bar, colour, dashes) {
    if (!this.view.holds(bar)) return;
    const [left, right] = this.view.edges(bar).map(Math.round);
    this.pen.globalAlpha = 1;
    this.#outline(colour, 2, dashes, left - 2, bar.row.top, right - left + 4, bar.row.height);
  }
}
