// The pane that shows one test or one incident.

const MOST_NAMESAKES = 20;

class Details {
  #pane = byId("details");
  #opener = null;
  #latest = 0;

  /** `actions` has close(), step(by), zoomTo(stretch, toTop) and undim(bars). */
  constructor(run, actions) {
    Object.assign(this, { run, actions });
  }

  close() {
    const hadFocus = this.#pane.contains(document.activeElement);
    this.#latest++;
    this.#pane.hidden = true;
    this.actions.undim([]);
    if (hadFocus) this.#opener?.focus({ preventScroll: true });
  }

  async showTest(test) {
    const { run } = this;
    const turn = ++this.#latest;
    const [attempts, incidents] = await Promise.all([
      run.attemptsOf(test),
      Promise.all((test.incidents ?? []).map((incident) => run.detailsOf(incident))),
    ]);
    const quoted = new Set(incidents.flatMap((incident) => [incident.detail, incident.report]));
    const remark = joined(
      run.scope(test),
      test.quarantined && `quarantined: ${test.quarantined}`,
      test.alone && `run alone: ${run.marks[test.alone].word}`,
    );
    const focus = focusOfTest(test);
    const stretch = focus && { ...focus, start: test.bars[0].start, end: test.bars.at(-1).end };
    this.#fill(turn, { mark: test.mark, title: test.id, remark, focus, stretch }, [
      incidents.map((incident) => this.#incident(incident)),
      attempts.map((attempt, number) => this.#attempt(attempt, number + 1, quoted)),
      !attempts.length && !incidents.length && element("section", "This test was selected, and never started."),
      this.#namesakes(test),
    ]);
  }

  async showIncident(entry) {
    const { run } = this;
    const turn = ++this.#latest;
    const incident = await run.detailsOf(entry);
    const test = run.tests[entry.test];
    const title = incident.subject ?? (incident.shard ? `Shard ${incident.shard}` : "The whole run");
    const focus = focusOfIncident(run, entry, incident.worker);
    this.#fill(turn, { mark: incident.kind, title, remark: run.scope(incident), focus }, [
      this.#incident(incident),
      test && element("section", link(formatAddress(addressOfTest(run, test)), "The test's attempts and output")),
    ]);
  }

  showMissing(title) {
    this.#fill(++this.#latest, { title }, element("section", "This run has nothing of that name."));
  }

  #fill(turn, { mark, title, remark, focus, stretch = focus }, sections) {
    if (turn !== this.#latest) return; // something else was opened while this was being unpacked
    const { actions, run } = this;
    const pane = this.#pane;
    const near = barsNear(run, focus);
    const zoom = () => {
      pane.classList.add("lowered");
      actions.zoomTo(stretch, getComputedStyle(pane).position === "fixed");
    };
    const controls = element(
      "div.controls",
      stretch && button("Zoom to it", zoom, { className: "zoom" }),
      button("Show details", () => pane.classList.remove("lowered"), { className: "raise" }),
      button("Previous", () => actions.step(-1), { title: "Key: p" }),
      button("Next", () => actions.step(1), { title: "Key: n" }),
      button("Close", actions.close, { title: "Key: Esc" }),
    );
    const kind = element("span", mark && badge(run, mark), " ", element("span.quiet", remark));
    const header = element("header", element("div.heading", kind, controls), element("h2", title));
    if (!pane.contains(document.activeElement)) this.#opener = document.activeElement;
    pane.replaceChildren(element("div", header, sections, nearbySections(run, focus, near)));
    Object.assign(pane, { hidden: false, className: "", scrollTop: 0 });
    pane.focus({ preventScroll: true });
    actions.undim([...near.beside, ...near.before]);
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

  #attempt(attempt, number, quoted) {
    const { verdict, phase, worker, pid, signal, status, start, duration, message, detail, file, line } = attempt;
    const when = joined(phase !== "call" && `in ${phase}`, worker, pid && `pid ${pid}`, start && `at ${showMoment(start)}`, showDuration(duration));
    const facts = [
      ["Where", file && (line ? `${file}:${line}` : file)],
      ["Died of", signal],
      ["Exit status", status?.toString()],
      ["CPU", attempt.cpu !== undefined && showDuration(attempt.cpu)],
      ["Wait for a CPU", attempt.cpu_wait !== undefined && showDuration(attempt.cpu_wait)],
      ["Peak memory", attempt.memory && showSize(attempt.memory)],
      ["Worker grew by", attempt.memory_gained >= 2 ** 20 && showSize(attempt.memory_gained)],
      ["Leaks alive", attempt.leaks_alive?.toString()],
      ...(attempt.properties ?? []),
    ].filter(([, value]) => value);
    const lines = message?.split("\n") ?? [];
    const gist = lines.every((each) => detail?.includes(each.trim())) ? lines[0] : message; // the traceback has the rest
    const outputs = Object.entries(attempt.output ?? {}).filter(([, text]) => text);
    return element(
      "section",
      element("h3", element("span", `Attempt ${number}`), badge(this.run, verdict), element("small", when)),
      message && !quoted.has(message) && element("p.message", gist),
      facts.length > 0 && element("dl.facts", facts.map(([name, value]) => [element("dt", name), element("dd", value)])),
      detail && !quoted.has(detail) && folded(verdict === "failed" ? "Traceback" : "Report", true, this.#traceback(detail)),
      outputs.map(([name, text]) => folded(name, true, element("pre", text))),
      attempt.activities && table(attempt.activities.map((each) => this.#activity(each))),
    );
  }

  /** pytest begins the lines that matter with E or >. */
  #traceback(text) {
    return element("pre", text.split(/^([E>] .*)$/m).map((part, index) => (index % 2 ? element("span.blamed", part) : part)));
  }

  #activity({ kind, name, pid, outcome, duration }) {
    return [badge(this.run, kind), element("code", name), element("span.quiet", joined(outcome, pid && `pid ${pid}`, showDuration(duration)))];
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
      table(others.slice(0, MOST_NAMESAKES).map(row)),
    );
  }
}
