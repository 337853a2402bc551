// The run, unpacked from the page's data blocks. payload.py and timeline.py describe them; defaults are left out there.

const BAD = new Set(["failed", "crashed", "timeout"]);

async function unpack(name) {
  const text = atob(byId(`data-${name}`).textContent);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("gzip"))).json();
}

class Run {
  static async load() {
    return new Run(...(await Promise.all([unpack("index"), unpack("timeline")])));
  }

  undimmed = new Set();
  #chunkSize;
  #chunks = new Map();
  #namesakes;

  constructor({ tests, incidents, marks, roots, chunk }, { rows, pressure, end, timed }) {
    Object.assign(this, { tests, incidents, marks, roots, rows, pressure, end, timed });
    this.#chunkSize = chunk;
    this.repeated = tests.some((test) => test.round > 1);

    const order = Object.keys(marks);
    tests.forEach((test, index) => {
      test.index = index;
      test.round ??= 1;
      test.mark = test.flaky ? "flaky" : test.verdict;
      test.category = test.quarantined ? "quarantined" : test.mark;
      test.rank = order.indexOf(test.category);
      test.bars = [];
      test.duration = 0;
      test.matches = true;
    });
    incidents.forEach((incident, index) => {
      incident.index = index;
      if (incident.test !== undefined) (tests[incident.test].incidents ??= []).push(incident);
    });
    for (const row of rows) for (const bar of row.bars) this.#connect(row, bar);
  }

  #connect(row, bar) {
    bar.row = row;
    bar.end = bar.start + bar.duration;
    bar.attempt ??= 0;
    if (bar.incident !== undefined) this.incidents[bar.incident].bar = bar;
    if (row.kind === "tests") {
      const test = this.tests[bar.test];
      test.bars[bar.attempt] = bar;
      test.duration += bar.duration;
    }
  }

  /** The entries with this id: one for each step and round, and more where a test was selected twice. */
  named(id) {
    this.#namesakes ??= Map.groupBy(this.tests, (test) => test.id);
    return this.#namesakes.get(id) ?? [];
  }

  scope({ step, round = 1, shard }) {
    return [step, this.repeated && `round ${round}`, shard && `shard ${shard}`].filter(Boolean).join(", ");
  }

  /** The test that a bar belongs to, if any. */
  testOf(bar) {
    return this.tests[bar.test ?? this.incidents[bar.incident]?.test];
  }

  isDimmed(bar) {
    return this.testOf(bar)?.matches === false && !this.undimmed.has(bar);
  }

  attemptsOf(test) {
    return this.#stored("tests", test.index);
  }

  detailsOf(incident) {
    return this.#stored("incidents", incident.index);
  }

  async #stored(kind, index) {
    const name = `${kind}-${Math.floor(index / this.#chunkSize)}`;
    if (!this.#chunks.has(name)) this.#chunks.set(name, unpack(name));
    return (await this.#chunks.get(name))[index % this.#chunkSize];
  }

  /** Marks each test as matching or not, and returns those that do. Every word of the query must occur. */
  filter(query, shown) {
    const words = query.toLowerCase().split(/\s+/).filter(Boolean);
    const holds = (test, word) => (test.text ??= this.#searchText(test)).includes(word);
    this.filtered = words.length + shown.length > 0;
    return this.tests.filter((test) => {
      const chosen = !shown.length || shown.includes(test.category);
      return (test.matches = chosen && words.every((word) => holds(test, word)));
    });
  }

  #searchText(test) {
    const marks = [test.category, test.mark, ...test.bars.map((bar) => bar.mark)];
    const words = marks.map((mark) => (mark === "timeout" ? "timeout timed out" : this.marks[mark].word));
    const incidents = (test.incidents ?? []).flatMap(({ kind, note }) => [kind === "leak" ? "leaks leaked" : kind, note]);
    return [test.id, test.note, test.quarantined, ...words, ...incidents].join(" ").toLowerCase();
  }

  /** The highest CPU pressure within a stretch of time. */
  peakPressure(start, end) {
    const within = this.pressure.filter(([at], index) => at >= start && (this.pressure[index - 1]?.[0] ?? 0) <= end);
    return within.length ? within.reduce((most, [, share]) => Math.max(most, share), 0) : undefined;
  }

  /** A sample speaks for the time since the one before it. */
  pressureAt(moment) {
    return this.pressure.find(([at]) => at >= moment)?.[1];
  }
}
