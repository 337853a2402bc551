// The table of tests. It makes rows only as the reader scrolls to them.

const ROWS_AT_A_TIME = 100;
const ROWS_OF_CONTEXT = 2; // above a test that the list jumps to

// For each column: what it sorts by, and in which direction at first.
const COLUMNS = {
  verdict: [(test) => test.rank, 1],
  id: [(test) => test.id, 1],
  lane: [(test) => test.bars.at(-1)?.row.top ?? Infinity, 1],
  start: [(test) => test.bars[0]?.start ?? Infinity, 1],
  duration: [(test) => test.duration, -1],
  memory: [(test) => test.memory ?? 0, -1],
};

class TestList {
  #frame = byId("tests");
  #body = this.#frame.querySelector("tbody");
  #nearEnd = new IntersectionObserver((seen) => seen.at(-1).isIntersecting && this.#extend(), { root: this.#frame, rootMargin: "300px" });
  #rows = new Map();
  #first = 0; // the position of the first test that has a row
  #column = "verdict";
  #direction = 1;
  #current = null;
  tests = [];

  constructor(run) {
    this.run = run;
    for (const heading of this.#frame.querySelectorAll("th button")) heading.onclick = () => this.#sortBy(heading.value);
    byId("earlier").firstChild.onclick = () => this.#showEarlier();
    byId("more").firstChild.onclick = () => this.#extend();
    this.#body.addEventListener("click", ({ target }) => {
      if (!target.closest("a") && getSelection().isCollapsed) target.closest("tr")?.querySelector("a").click();
    });
    this.#body.addEventListener("keydown", (event) => this.#onKey(event));
  }

  show(tests) {
    const [key] = COLUMNS[this.#column];
    const compare = (one, other) => (one < other ? -1 : one > other ? 1 : 0);
    this.tests = tests.sort((one, other) => this.#direction * compare(key(one), key(other)) || one.index - other.index);
    for (const heading of this.#frame.querySelectorAll("th")) {
      const sorted = heading.firstChild.value === this.#column;
      heading.ariaSort = sorted ? (this.#direction > 0 ? "ascending" : "descending") : null;
    }
    const total = showCount(this.run.tests.length);
    byId("found").textContent = this.run.filtered ? `${showCount(tests.length)} of ${total}` : total;
    byId("none-found").hidden = tests.length > 0;
    this.#startAt(0);
  }

  /** Returns the test's row if the list had to jump to it. */
  highlight(test) {
    this.#rows.get(this.#current)?.removeAttribute("aria-current");
    this.#current = test;
    const position = this.tests.indexOf(test);
    if (position < 0) return null;
    const jumps = !this.#rows.has(test);
    if (jumps) this.#startAt(Math.max(position - ROWS_OF_CONTEXT, 0));
    const row = this.#rows.get(test);
    row.ariaCurrent = "true";
    this.#scrollTo(row);
    return jumps ? row : null;
  }

  /** Scrolls the list's own frame, and not the page. */
  #scrollTo(row) {
    const frame = this.#frame;
    const top = row.getBoundingClientRect().top - frame.getBoundingClientRect().top + frame.scrollTop;
    const heading = frame.querySelector("thead").offsetHeight;
    frame.scrollTop = clamp(frame.scrollTop, top + row.offsetHeight - frame.clientHeight, top - heading);
  }

  #sortBy(column) {
    this.#direction = column === this.#column ? -this.#direction : COLUMNS[column][1];
    this.#column = column;
    this.show(this.tests);
  }

  /** A test far down the list gets its row without the thousands above it being made. */
  #startAt(position) {
    this.#first = position;
    this.#rows.clear();
    this.#body.replaceChildren();
    this.#frame.scrollTop = 0;
    byId("earlier").hidden = position === 0;
    byId("earlier").firstChild.textContent = `Show earlier (${showCount(position)} above)`;
    this.#extend();
  }

  #showEarlier() {
    const wasFirst = this.tests[this.#first];
    this.#startAt(Math.max(this.#first - ROWS_AT_A_TIME + 1, 0));
    this.#scrollTo(this.#rows.get(wasFirst));
  }

  #extend() {
    const next = this.#first + this.#rows.size;
    for (const test of this.tests.slice(next, next + ROWS_AT_A_TIME)) {
      this.#rows.set(test, this.#body.appendChild(this.#row(test)));
    }
    const more = byId("more");
    more.hidden = this.#first + this.#rows.size === this.tests.length;
    // An observer reports only changes, and the end may still be in view: starting afresh makes it look again.
    this.#nearEnd.unobserve(more);
    this.#nearEnd.observe(more);
  }

  #row(test) {
    const { run } = this;
    const name = link(formatAddress(addressOfTest(run, test)), element("code", test.id));
    name.tabIndex = this.#rows.size ? -1 : 0; // the table is one stop for Tab, and the arrow keys move within it
    const kinds = new Set(test.incidents?.map((incident) => incident.kind));
    if (test.quarantined) kinds.add("quarantined");
    const extra = [...kinds].filter((kind) => run.marks[kind].sign !== run.marks[test.mark].sign);
    const remark = joined(run.scope(test), test.bars.length > 1 && `${test.bars.length} attempts`, test.note);
    const row = element(
      "tr",
      element("td.by-verdict", badge(run, test.mark)),
      element("td.by-id", name, extra.map((kind) => badge(run, kind)), element("span.quiet", remark)),
      element("td.by-lane", test.bars.at(-1)?.row.lane),
      element("td.by-start", run.timed && test.bars[0] && showMoment(test.bars[0].start)),
      element("td.by-duration", test.bars[0] && showDuration(test.duration)),
      element("td.by-memory", test.memory && showSize(test.memory * 2 ** 20)),
    );
    if (test === this.#current) row.ariaCurrent = "true";
    return row;
  }

  #onKey(event) {
    const row = event.target.closest("tr");
    const next = { ArrowDown: row.nextSibling, ArrowUp: row.previousSibling }[event.key]?.querySelector("a");
    if (!next) return;
    event.preventDefault();
    for (const stop of this.#body.querySelectorAll("[tabindex='0']")) stop.tabIndex = -1;
    next.tabIndex = 0;
    next.focus();
  }
}
