// The pane that tells of one test or one incident.

const MOST_NEIGHBOURS = 20;

class Details {
  #pane = byId("details");
  #opener = null;
  #latest = 0;

  /** `actions` has close(), step(by) and zoomTo(bars). */
  constructor(run, actions) {
    Object.assign(this, { run, actions });
  }

  close() {
    const hadFocus = this.#pane.contains(document.activeElement);
    this.#latest++;
    this.#pane.hidden = true;
    if (hadFocus) this.#opener?.focus({ preventScroll: true });
  }

  async showTest(test) {
    const { run } = this;
    const turn = ++this.#latest;
    const [attempts, stories] = await Promise.all([
      run.attemptsOf(test),
      Promise.all((test.incidents ?? []).map((incident) => run.storyOf(incident))),
    ]);
    const told = new Set(stories.flatMap((story) => [story.detail, story.report]));
    const worst = test.bars.findLast((bar) => BAD.has(bar.mark)) ?? test.bars.at(-1);
    const remark = joined(run.scope(test), test.alone && `run alone: ${run.marks[test.alone].word}`);
    this.#fill(turn, test.mark, test.id, remark, test.bars, [
      stories.map((story) => this.#incident(story)),
      attempts.map((attempt, number) => this.#attempt(attempt, number + 1, told)),
      !attempts.length && element("section", "This test was selected, and never started."),
      worst && this.#moment(worst, Math.max(worst.end - 0.001, worst.start + worst.duration / 2), "As it ended"),
      this.#namesakes(test),
    ]);
  }

  async showIncident(incident) {
    const { run } = this;
    const turn = ++this.#latest;
    const story = await run.storyOf(incident);
    const test = run.tests[incident.test];
    const bars = incident.bar ? [incident.bar] : [];
    this.#fill(turn, story.kind, story.subject ?? "The whole run", run.scope(story), bars, [
      this.#incident(story),
      test && element("section", link(formatAddress(addressOfTest(run, test)), "The test's attempts and output")),
      incident.bar && this.#moment(incident.bar, incident.bar.start - 0.001, "At that moment"),
    ]);
  }

  showMissing(name) {
    this.#fill(++this.#latest, null, name, "", [], element("section", "This run has nothing of that name."));
  }

  #fill(turn, mark, title, remark, bars, sections) {
    if (turn !== this.#latest) return; // something else was opened while this was being unpacked
    const { actions } = this;
    const control = (text, key, action) => Object.assign(button(text, action), { title: `Key: ${key}` });
    const controls = element(
      "div.controls",
      bars.length > 0 && button("Zoom to it", () => actions.zoomTo(bars)),
      control("Previous", "p", () => actions.step(-1)),
      control("Next", "n", () => actions.step(1)),
      control("Close", "Esc", actions.close),
    );
    const kind = element("span", mark && badge(this.run, mark), " ", element("span.quiet", remark));
    const focused = document.activeElement;
    if (!this.#pane.contains(focused)) this.#opener = focused;
    this.#pane.replaceChildren(element("div", element("header", element("div.heading", kind, controls), element("h2", title)), sections));
    this.#pane.hidden = false;
    this.#pane.scrollTop = 0;
    this.#pane.focus({ preventScroll: true });
  }

  #incident({ kind, phase, stall, worker, at, until, detail, processes, report }) {
    const when = joined(stall, phase !== "run" && phase, worker, at && `at ${showMoment(at)}`, until && `until ${showMoment(until)}`);
    return element(
      "section",
      element("h3", badge(this.run, kind), element("small", when)),
      element("p.message", detail),
      processes && folded("Process tree", true, processTree(processes, this.run.roots)),
      report && folded("Report", !processes?.some((process) => process.stack), stacks(report, this.run.roots)),
    );
  }

  #attempt(attempt, number, told) {
    const { verdict, phase, worker, pid, signal, status, start, duration, message, detail, file, line } = attempt;
    const when = joined(phase !== "call" && `in ${phase}`, worker, pid && `pid ${pid}`, start && `at ${showMoment(start)}`, showDuration(duration));
    const facts = [
      ["Where", file && (line ? `${file}:${line}` : file)],
      ["Died of", signal],
      ["Exit status", status?.toString()],
      ["CPU", attempt.cpu !== undefined && showDuration(attempt.cpu)],
      ["Wait for a CPU", attempt.cpu_wait !== undefined && showDuration(attempt.cpu_wait)],
      ["Leaks alive", attempt.leaks_alive?.toString()],
      ...(attempt.properties ?? []),
    ].filter(([, value]) => value);
    const lines = message?.split("\n") ?? [];
    const gist = lines.every((each) => detail?.includes(each.trim())) ? lines[0] : message; // the traceback has the rest
    const outputs = Object.entries(attempt.output ?? {}).filter(([, text]) => text);
    return element(
      "section",
      element("h3", element("span", `Attempt ${number}`), badge(this.run, verdict), element("small", when)),
      message && !told.has(message) && element("p.message", gist),
      facts.length > 0 && element("dl.facts", facts.map(([name, value]) => [element("dt", name), element("dd", value)])),
      detail && !told.has(detail) && folded(verdict === "failed" ? "Traceback" : "Report", true, this.#traceback(detail)),
      outputs.map(([name, text]) => folded(name, true, element("pre", text))),
      attempt.activities && this.#table(attempt.activities.map((each) => this.#activity(each))),
    );
  }

  /** pytest begins the lines that matter with E or >. */
  #traceback(text) {
    return element("pre", text.split(/^([E>] .*)$/m).map((part, index) => (index % 2 ? element("span.blamed", part) : part)));
  }

  #activity({ kind, name, pid, outcome, duration }) {
    return [badge(this.run, kind), element("code", name), element("span.quiet", joined(outcome, pid && `pid ${pid}`, showDuration(duration)))];
  }

  #table(rows) {
    const shown = rows.map((cells) => element("tr", cells.map((cell) => element("td", cell))));
    return element("table", element("tbody", shown));
  }

  /** What else was going on: the other workers' tests, the leaks that were alive, a burst, and the CPUs. */
  #moment(own, moment, title) {
    const { run } = this;
    if (!run.timed) return null;
    const shard = (bar) => bar.row.lane.match(/^shard\d+\//)?.[0]; // other shards ran on other machines
    const near = (bar) => bar !== own && (!shard(bar) || !shard(own) || shard(bar) === shard(own));
    const bars = ["bursts", "leak", "service", "tests"].flatMap((kind) => run.barsAt(moment, kind)).filter(near);
    const pressure = run.pressureAt(moment);
    if (!bars.length && pressure === undefined) return null;
    const row = (bar) => [
      badge(run, bar.mark),
      link(formatAddress(addressOfBar(run, bar)), bar.label ?? element("code", run.testOf(bar)?.id)),
      element("span.quiet", bar.row.lane),
    ];
    return element(
      "section",
      element("h3", element("span", title), element("small", pressure !== undefined && `CPU pressure ${showShare(pressure)}`)),
      this.#table(bars.slice(0, MOST_NEIGHBOURS).map(row)),
      bars.length > MOST_NEIGHBOURS && element("p.quiet", `and ${showCount(bars.length - MOST_NEIGHBOURS)} more`),
    );
  }

  #namesakes(test) {
    const { run } = this;
    const all = run.named(test.id);
    if (all.length < 2) return null;
    const bad = all.filter((each) => BAD.has(each.verdict)).length;
    const others = all.filter((each) => each !== test).sort((one, other) => one.rank - other.rank);
    const row = (each) => [
      badge(run, each.mark),
      link(formatAddress(addressOfTest(run, each)), run.scope(each) || "selected again"),
      element("span.quiet", showDuration(each.duration)),
    ];
    return element(
      "section",
      element("h3", element("span", "Elsewhere in this run"), element("small", `${showCount(bad)} of ${showCount(all.length)} ended badly`)),
      this.#table(others.slice(0, MOST_NEIGHBOURS).map(row)),
    );
  }
}
