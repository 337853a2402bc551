// What went on around a test or an incident: beside it on the same machine, and before it on the same worker.

const MOST_BESIDE = 20;
const MOST_BEFORE = 3;
const CONCURRENT_KINDS = new Set(["bursts", "leak", "service", "tests"]);

/** A focus is the stretch of time that a test or an incident is about: { start, end, row, test, own }. */
function focusOfTest(test) {
  const bar = test.bars.findLast((each) => BAD.has(each.mark)) ?? test.bars.at(-1);
  return bar && { start: bar.start, end: bar.end, row: bar.row, test };
}

/** A crash or a timeout is only a moment. Its stretch goes back to the start of its test, or to its worker's last test. */
function focusOfIncident(run, incident, worker) {
  const { bar } = incident;
  const test = run.tests[incident.test];
  if (!bar) return test && focusOfTest(test);
  const attempt = test?.bars.findLast((each) => each.start <= bar.start);
  const focus = { start: bar.start, end: bar.end, row: attempt?.row ?? bar.row, test, own: bar };
  if (attempt) return { ...focus, start: attempt.start, end: Math.max(attempt.end, bar.end) };
  if (bar.duration) return focus;
  const rows = run.rows.filter((row) => row.kind === "tests" && row.lane === worker);
  const ends = rows.map((row) => row.bars.findLast((each) => each.start < bar.start)).filter(Boolean);
  const since = Math.max(0, ...ends.map((each) => (each.end < bar.start - 0.05 ? each.end : each.start)));
  return { ...focus, start: since, row: rows[0] ?? bar.row };
}

/** The bars beside a focus, those that stand out first, and the tests that its worker ran just before. */
function barsNear(run, focus) {
  if (!focus || !run.timed) return { beside: [], before: [] };
  const { start, end, row: ownRow, test, own } = focus;
  const isOwnWorker = (row) => row.kind === "tests" && ownRow.kind === "tests" && row.lane === ownRow.lane;
  const isOther = (bar) => bar !== own && (!test || run.testOf(bar) !== test);
  const overlap = (bar) => Math.min(bar.end, end) - Math.max(bar.start, start);
  const rows = run.rows.filter((row) => CONCURRENT_KINDS.has(row.kind) && row.machine === ownRow.machine);
  const barsOf = (chosen) => chosen.flatMap((row) => row.bars).filter(isOther);
  const beside = barsOf(rows.filter((row) => !isOwnWorker(row))).filter((bar) => bar.start <= end && bar.end > start);
  const before = barsOf(rows.filter(isOwnWorker)).filter((bar) => bar.start < start);
  return {
    beside: beside.sort((one, other) => isRoutine(one) - isRoutine(other) || overlap(other) - overlap(one)),
    before: before.sort((one, other) => one.start - other.start).slice(-MOST_BEFORE),
  };
}

function nearbySections(run, focus, { beside, before }) {
  if (!focus || !run.timed) return [];
  const pressure = run.peakPressure(focus.start, focus.end);
  const row = (bar) => [
    badge(run, bar.mark),
    link(formatAddress(addressOfBar(run, bar)), bar.label ?? element("code", run.testOf(bar)?.id)),
    element("span.quiet", bar.row.lane),
  ];
  const shown = beside.slice(0, MOST_BESIDE);
  return [
    (beside.length > 0 || pressure !== undefined) && element(
      "section.beside",
      element("h3", element("span", "Meanwhile"), element("small", pressure !== undefined && `CPU pressure up to ${showShare(pressure)}`)),
      table(shown.map(row)),
      beside.length > shown.length && element("p.quiet", `and ${showCount(beside.length - shown.length)} more, on the timeline`),
    ),
    before.length > 0 && element("section.before", element("h3", "Just before, on the same worker"), table(before.map(row))),
  ];
}
