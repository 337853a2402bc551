// The timeline's geometry: which stretch of time is in view, and where each row and bar lies on the canvas.

const AXIS_HEIGHT = 24;
const LANE_GAP = 8;
const ROW_HEIGHTS = { pressure: 32, steps: 20, bursts: 20, incidents: 20, tests: 24 };
const MINOR_ROW_HEIGHT = 18;
const SIGN_WIDTH = 14; // a notable bar is drawn at least as wide as its sign, unless the row is crowded with them
const RIGHT_MARGIN = 12;
const SHORTEST_VIEW = 0.001;

const ROUTINE = new Set(["passed", "skipped", "xfailed", "span", "process", "service"]);
const isRoutine = (bar) => ROUTINE.has(bar.mark);

class Viewport {
  width = 0;
  height = 0;
  scroll = 0;
  left = 0; // of the plot; the rows' names stand before it

  constructor(run) {
    this.total = Math.max(run.end, SHORTEST_VIEW);
    this.fit();
    this.rows = run.pressure.length ? [{ lane: "", machine: "", kind: "pressure", bars: [] }, ...run.rows] : run.rows;

    let top = AXIS_HEIGHT;
    this.rows.forEach((row, index) => {
      const above = this.rows[index - 1];
      row.opensLane = row.lane !== above?.lane;
      row.opensKind = row.opensLane || row.kind !== above.kind;
      row.top = top + (row.opensLane ? (above ? LANE_GAP : LANE_GAP / 2) : 0);
      row.height = ROW_HEIGHTS[row.kind] ?? MINOR_ROW_HEIGHT;
      top = row.top + row.height;
    });
    this.extent = top + LANE_GAP / 2;
  }

  get span() { return this.to - this.from; }
  get right() { return this.width - RIGHT_MARGIN; }
  get scale() { return Math.max(this.right - this.left, 1) / this.span; }

  xOf(time) { return this.left + (time - this.from) * this.scale; }
  timeAt(x) { return this.from + (x - this.left) / this.scale; }

  fit() { this.show(0, this.total); }
  pan(seconds) { this.show(this.from + seconds, this.to + seconds); }

  show(from, to) {
    const span = clamp(to - from, SHORTEST_VIEW, this.total);
    this.from = clamp(from, 0, this.total - span);
    this.to = this.from + span;
  }

  /** The moment `pivot` keeps its place on the screen. */
  zoom(factor, pivot) {
    const span = clamp(this.span / factor, SHORTEST_VIEW, this.total);
    const from = pivot - (pivot - this.from) * (span / this.span);
    this.show(from, from + span);
  }

  /** Shows a stretch with as much again around it. */
  frame(start, end) {
    const margin = Math.max(end - start, this.total / 1000, SHORTEST_VIEW) / 2;
    this.show(start - margin, end + margin);
  }

  /** Pans, if need be, so that some of the bar is in view. */
  reveal(bar) {
    if (bar.end < this.from || bar.start > this.to) this.pan(bar.start - this.from - this.span / 2);
  }

  /** The left and right of a bar as it is drawn, held to the canvas so that deep zoom makes no huge numbers. */
  edges(bar) {
    const left = Math.max(this.xOf(bar.start), this.left);
    const right = Math.min(this.xOf(bar.end), this.right);
    const least = isRoutine(bar) ? 1 : bar.row.crowds?.has(bar.mark) ? 2 : SIGN_WIDTH;
    const lacking = Math.max(least - (right - left), 0);
    return [left - lacking / 2, right + lacking / 2];
  }

  /** Notes the marks of which a row has so many that their signs would make it look worse than it is. */
  findCrowds(row, narrowBars) {
    const room = (this.right - this.left) / (SIGN_WIDTH * 4);
    const groups = [...Map.groupBy(narrowBars, (bar) => bar.mark)];
    row.crowds = new Set(groups.filter(([, bars]) => bars.length > room).map(([mark]) => mark));
  }

  holds(bar) { return bar.end >= this.from && bar.start <= this.to; }

  rowAt(y) {
    return y < AXIS_HEIGHT ? null : this.rows.find((row) => y + this.scroll >= row.top && y + this.scroll < row.top + row.height);
  }

  /** The bar under the pointer, or within a few pixels of it. What is drawn on top wins, and so does a
   * notable bar near the pointer over a routine one that is too thin to have been aimed at. */
  barAt(x, y) {
    let [best, bestScore] = [null, Infinity];
    for (const bar of this.rowAt(y)?.bars ?? []) {
      if (!this.holds(bar)) continue;
      const [left, right] = this.edges(bar);
      const distance = Math.max(left - x, x - right, 0);
      const anchor = bar.mark === "leak" ? left : (left + right) / 2; // leaks that share a row cover each other's tails
      const score = distance + (isRoutine(bar) ? (right - left < 4 ? 4 : 1) : 0) + Math.abs(x - anchor) / this.width;
      if (distance <= 4 && score <= bestScore) [best, bestScore] = [bar, score];
    }
    return best;
  }

  /** Round moments, about a hundred pixels apart, and how many decimals tell them apart. */
  ticks() {
    const wanted = 90 / this.scale;
    const power = 10 ** Math.floor(Math.log10(wanted));
    const choices = wanted > 10 && wanted <= 7200
      ? [15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200]
      : [1, 2, 5, 10].map((factor) => factor * power);
    const step = choices.find((choice) => choice >= wanted) ?? choices.at(-1);
    const first = Math.ceil(this.from / step);
    const times = Array.from({ length: Math.floor(this.to / step) - first + 1 }, (_, index) => (first + index) * step);
    return { times, decimals: Math.max(0, -Math.floor(Math.log10(step) + 1e-9)) };
  }
}
