// The timeline's controls: pointer, wheel, keyboard and the tooltip.

const ZOOM_STEP = 2;
const LEAST_DRAG = 5; // pixels; less is a click

class Timeline {
  #frame = byId("lanes");
  #canvas = this.#frame.querySelector("canvas");
  #tooltip = byId("tooltip");
  #outlined = [];
  #cursor = null; // the bar from which the arrow keys go on
  #cursorShown = false;
  #drag = null;
  #pending = false;

  constructor(run, open) {
    Object.assign(this, { run, open, view: new Viewport(run) });
    this.painter = new Painter(this.#canvas, run, this.view);
    byId("lanes-extent").style.height = `${this.view.extent}px`;

    new ResizeObserver(() => this.redraw()).observe(this.#frame);
    addEventListener("themechange", () => this.redraw());
    addEventListener("scroll", () => this.#cursorShown || this.#showTooltip(null));
    this.#frame.addEventListener("scroll", () => this.redraw());
    this.#frame.addEventListener("keydown", (event) => this.#onKey(event));
    this.#frame.addEventListener("blur", () => this.#moveCursor(null));
    this.#canvas.addEventListener("pointerdown", (event) => this.#onPress(event));
    this.#canvas.addEventListener("pointermove", (event) => this.#onMove(event));
    this.#canvas.addEventListener("pointerup", (event) => this.#onRelease(event));
    this.#canvas.addEventListener("pointercancel", () => this.#endDrag());
    this.#canvas.addEventListener("pointerleave", () => this.#showTooltip(null));
    this.#canvas.addEventListener("wheel", (event) => this.#onWheel(event), { passive: false });
    byId("zoom-in").onclick = () => this.#zoom(ZOOM_STEP);
    byId("zoom-out").onclick = () => this.#zoom(1 / ZOOM_STEP);
    byId("zoom-fit").onclick = () => this.#zoom(0);
  }

  outline(bars) {
    this.#outlined = bars;
    if (bars.length && !bars.includes(this.#cursor)) this.#cursor = bars[0];
    if (bars.length) this.#reveal(this.#cursor);
    this.redraw();
  }

  /** `toTop`: the pane lies over the bottom of the page, so being somewhere on the screen is not enough. */
  zoomTo({ start, end, row }, toTop) {
    this.view.frame(start, end);
    this.#scrollTo(row);
    this.#frame.closest("section").scrollIntoView({ block: toTop ? "start" : "nearest" });
    this.redraw();
  }

  /** These bars stay bright, and within reach of the keys, whatever the search or the filter. */
  undim(bars) {
    this.run.undimmed = new Set(bars);
    this.redraw();
  }

  redraw() {
    if (!this.#pending) requestAnimationFrame(() => this.draw());
    this.#pending = true;
  }

  draw() {
    const { view } = this;
    this.#pending = false;
    Object.assign(view, { width: this.#frame.clientWidth, height: this.#frame.clientHeight, scroll: this.#frame.scrollTop });
    if (!view.width) return;
    view.left = Math.round(Math.min(this.painter.widestName() + 26, view.width * 0.3));
    this.#canvas.style.height = `${view.height}px`;
    const stretch = this.#drag?.moved && !this.#drag.pans ? [this.#drag.first, this.#drag.last] : null;
    this.painter.paint({ outlined: this.#outlined, cursor: this.#cursorShown && this.#cursor, stretch });

    const [from, to] = [view.from, view.to].map((time) => showMoment(time, view.span < 1 ? 3 : 2));
    byId("range").textContent = view.span < view.total * 0.9999 ? `${from} to ${to}` : showDuration(this.run.end);
    if (this.#cursorShown) this.#describeCursor();
  }

  #zoom(factor) {
    const { view } = this;
    const bar = this.#cursor && view.holds(this.#cursor) ? this.#cursor : { start: view.from, end: view.to };
    if (factor) view.zoom(factor, clamp((bar.start + bar.end) / 2, view.from, view.to));
    else view.fit();
    this.redraw();
  }

  #reveal(bar) {
    this.view.reveal(bar);
    this.#scrollTo(bar.row);
  }

  #scrollTo({ top, height }) {
    this.#frame.scrollTop = clamp(this.#frame.scrollTop, top + height + LANE_GAP - this.#frame.clientHeight, top - AXIS_HEIGHT - LANE_GAP);
  }

  #placeOf(event) {
    const { left, top } = this.#canvas.getBoundingClientRect();
    return [event.clientX - left, event.clientY - top];
  }

  #onPress(event) {
    if (event.button !== 0) return;
    const [x] = this.#placeOf(event);
    this.#drag = { first: x, last: x, moved: false, pans: event.shiftKey || event.pointerType === "touch" };
    this.#canvas.setPointerCapture(event.pointerId);
  }

  #onMove(event) {
    const [x, y] = this.#placeOf(event);
    const { view } = this;
    const drag = this.#drag;
    if (this.#cursorShown) this.#moveCursor(null);
    if (drag && (drag.moved ||= Math.abs(x - drag.first) >= LEAST_DRAG)) {
      if (drag.pans) view.pan((drag.last - x) / view.scale);
      drag.last = x;
      this.#showTooltip(null);
      return this.redraw();
    }
    const bar = view.barAt(x, y);
    const share = view.rowAt(y)?.kind === "pressure" && x >= view.left ? this.run.pressureAt(view.timeAt(x)) : undefined;
    const pressure = share !== undefined && `Some process waited for a CPU ${showShare(share)} of the time`;
    this.#canvas.style.cursor = bar ? "pointer" : "crosshair";
    this.#showTooltip(bar ? this.#describe(bar) : pressure, event.clientX, event.clientY);
  }

  #onRelease(event) {
    const drag = this.#endDrag();
    if (!drag) return;
    if (!drag.moved) return this.#choose(this.view.barAt(...this.#placeOf(event)));
    const times = [drag.first, drag.last].map((x) => clamp(this.view.timeAt(x), this.view.from, this.view.to));
    if (!drag.pans) this.view.show(Math.min(...times), Math.max(...times));
  }

  #endDrag() {
    const drag = this.#drag;
    this.#drag = null;
    this.redraw();
    return drag;
  }

  /** A plain turn of the wheel is left to scroll the page. A pinch on a touchpad arrives with ctrlKey. */
  #onWheel(event) {
    const { view } = this;
    const unit = event.deltaMode ? 20 : 1;
    const sideways = event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY);
    if (event.ctrlKey || event.metaKey) view.zoom(2 ** ((-event.deltaY * unit) / 150), view.timeAt(this.#placeOf(event)[0]));
    else if (sideways) view.pan(((event.deltaX || event.deltaY) * unit) / view.scale);
    else return;
    event.preventDefault();
    this.#showTooltip(null);
    this.redraw();
  }

  #onKey(event) {
    const along = (step) => (event.shiftKey ? this.view.pan((step * this.view.span) / 4) : this.#stepAlong(step));
    const action = {
      ArrowLeft: () => along(-1),
      ArrowRight: () => along(1),
      ArrowUp: () => this.#stepAcross(-1),
      ArrowDown: () => this.#stepAcross(1),
      Home: () => this.#stepAlong(-Infinity),
      End: () => this.#stepAlong(Infinity),
      Enter: () => this.#choose(this.#cursor),
      "+": () => this.#zoom(ZOOM_STEP),
      "=": () => this.#zoom(ZOOM_STEP),
      "-": () => this.#zoom(1 / ZOOM_STEP),
      0: () => this.#zoom(0),
    }[event.key];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
    this.redraw();
  }

  /** A row's bars, without those that the search or the filter has dimmed. */
  #reachable(row) {
    return row.bars.filter((bar) => bar === this.#cursor || !this.run.isDimmed(bar));
  }

  #firstBar() {
    const rows = this.run.rows.filter((row) => this.#reachable(row).length);
    const row = rows.find((each) => each.kind === "tests") ?? rows[0];
    return row && this.#reachable(row)[0];
  }

  #stepAlong(step) {
    if (!this.#cursor) return this.#moveCursor(this.#firstBar());
    const bars = this.#reachable(this.#cursor.row);
    this.#moveCursor(bars[clamp(bars.indexOf(this.#cursor) + step, 0, bars.length - 1)]);
  }

  #stepAcross(step) {
    if (!this.#cursor) return this.#moveCursor(this.#firstBar());
    const rows = this.run.rows.filter((row) => this.#reachable(row).length);
    const row = rows[rows.indexOf(this.#cursor.row) + step];
    if (!row) return this.#moveCursor(this.#cursor);
    const moment = (this.#cursor.start + this.#cursor.end) / 2;
    const distance = (bar) => Math.max(bar.start - moment, moment - bar.end, 0);
    this.#moveCursor(this.#reachable(row).reduce((best, bar) => (distance(bar) < distance(best) ? bar : best)));
  }

  /** Without a bar, the cursor is hidden and keeps its place. */
  #moveCursor(bar) {
    this.#cursorShown = Boolean(bar);
    if (bar) this.#reveal((this.#cursor = bar));
    else this.#showTooltip(null);
    this.redraw();
  }

  #choose(bar) {
    if (!bar) return;
    this.#cursor = bar;
    this.#showTooltip(null);
    const address = addressOfBar(this.run, bar);
    if (address) this.open(address);
    else this.view.show(bar.start, bar.end); // a step
  }

  #describe(bar) {
    const test = this.run.testOf(bar);
    const attempt = bar.row.kind === "tests" && test.bars.length > 1 && `attempt ${bar.attempt + 1} of ${test.bars.length}`;
    const when = joined(attempt, bar.row.lane, this.run.timed && `at ${showMoment(bar.start)}`, bar.duration && showDuration(bar.duration));
    return [
      element("div", badge(this.run, bar.mark), " ", element("span.quiet", when)),
      element("div", bar.label),
      test && element("div", element("code", test.id.slice(0, 300))),
    ];
  }

  #describeCursor() {
    const { view } = this;
    const { left, top } = this.#canvas.getBoundingClientRect();
    const { row } = this.#cursor;
    const x = clamp(view.xOf(this.#cursor.start), view.left, view.right);
    this.#showTooltip(this.#describe(this.#cursor), left + x - 12, top + row.top + row.height - view.scroll - 10);
  }

  /** The tooltip is also a live region, through which a screen reader follows the cursor. */
  #showTooltip(content, x, y) {
    const tooltip = this.#tooltip;
    const made = content ? element("div", content) : "";
    if ((made.textContent ?? "") !== tooltip.textContent) tooltip.replaceChildren(made);
    if (!content) return;
    const { clientWidth, clientHeight } = document.documentElement;
    const below = y + 16 + tooltip.offsetHeight < clientHeight;
    tooltip.style.left = `${Math.max(Math.min(x + 12, clientWidth - tooltip.offsetWidth - 6), 0)}px`;
    tooltip.style.top = `${below ? y + 16 : y - tooltip.offsetHeight - 20}px`;
  }
}
