"""Random runs, whole and cut off at every event, against an oracle that reads the contract and not the code."""

import random
from dataclasses import dataclass, field
from xml.etree import ElementTree

import msgspec
import pytest
from report.builders import closing

from proctor._model import events
from proctor._model.gates import check_gates
from proctor._model.settings import Settings
from proctor._model.summary import Attempt, Incident, Machine, ModuleResult, Step
from proctor._model.summary_builder import SummaryBuilder
from proctor._report.junit.suites import junit_xml
from proctor._report.merge.join import merge
from proctor._report.merge.shards import ShardRun

WRONG = ("failed", "crashed", "timeout")
ODD_TEXT = ["", "gpu", "<&\"'>", "\0\x1b[31m\r\n", "]]>\ufffe"]


@dataclass
class Story:
    """What truly happened in a step."""

    step: Step
    tests: list[tuple[str, list[str]]] = field(default_factory=list)  # the module, and each attempt's verdict
    incidents: list[Incident] = field(default_factory=list)

    def endings(self):
        ends = [[each for each in tries if each != "not_run"] or ["not_run"] for _, tries in self.tests]
        return [each[0] if each[-1] in ("skipped", "xfailed") else each[-1] for each in ends]

    def went_wrong(self):
        step = self.step
        retried = any(set(tries) & set(WRONG) for _, tries in self.tests)
        return (
            bool(set(self.endings()) & set(WRONG))
            or (retried and step.settings.fail_flaky)
            or any(module.verdict == "failed" for module in step.modules)
            or any(each.fatal or each.kind == "interrupted" for each in self.incidents)
            or step.runner_status not in (0, 5)
        )

    def is_proven(self):
        step, settings, endings = self.step, self.step.settings, self.endings()
        if step.state != "ran":
            return step.state == "skipped"
        ran = [
            module
            for (module, _), end in zip(self.tests, endings, strict=True)
            if end in ("passed", "xfailed", "xpassed")
        ]
        skips = endings.count("skipped") + len(step.modules)
        modules = {module for module, _ in self.tests} | {module.id for module in step.modules}
        return (
            not self.went_wrong()
            and step.runner_status == 0
            and "not_run" not in endings
            and not any(each.kind == "gate" for each in self.incidents)
            and len(ran) >= settings.min_ran
            and all(ran.count(module) >= settings.min_ran_per_module for module in modules)
            and (settings.max_skipped is None or skips <= settings.max_skipped)
            and not (settings.forbid_skip and skips)
        )


def rarely(rng, usual, *others):
    return rng.choice(others) if rng.random() < 0.1 else usual


def random_story(rng, name, round):
    settings = Settings(
        fail_flaky=rng.random() < 0.3,
        min_ran=rarely(rng, 1, 0, 3),
        min_ran_per_module=rarely(rng, 0, 1, 2),
        max_skipped=rarely(rng, None, 0, 1),
        forbid_skip=rarely(rng, (), ("^",)),
    )
    step = Step(name=name, round=round, runner=rng.choice(["pytest", "pytest", "unittest", "exec"]), settings=settings)
    step.state = rarely(rng, "ran", "skipped", "not_run")
    story = Story(step)
    if step.state != "ran":
        return story
    step.runner_status = rarely(rng, 0, 1, 2, 3, 4, 5, 7, 10)
    if step.runner == "exec":
        story.tests = [
            ("m", ["failed" if step.runner_status else rarely(rng, "passed", "crashed", "timeout", "not_run")])
        ]
    else:
        step.modules = rarely(rng, [], *([ModuleResult(id="x.py", verdict=each)] for each in ("skipped", "failed")))
        for _ in range(rng.randrange(5)):
            last = rarely(rng, rng.choice(["passed", "passed", "skipped", "xfailed", "xpassed"]), *WRONG, "not_run")
            story.tests.append((rng.choice(["a.py", "b.py"]), rarely(rng, [last], [], [rng.choice(WRONG), last])))
    while rng.random() < 0.2:
        kind = rng.choice(["crash", "timeout", "leak", "gate", "burst", "error", "interrupted"])
        subject = rng.choice([None, "a.py::t0", "x.py", "fixture"])
        phase, fatal = rng.choice(["collect", "call", "run"]), kind != "gate" and rng.random() < 0.5
        story.incidents.append(
            Incident(
                kind=kind,
                phase=phase,
                subject=subject,
                detail=rng.choice(ODD_TEXT),
                fatal=fatal,
                step=name,
                round=round,
            )
        )
    return story


def journal_of(rng, start, stories, stop_signal):
    results, journal = SummaryBuilder(start), []

    def record(event):
        journal.append(msgspec.json.encode(event))
        results.apply(event)

    for story in stories:
        step = story.step
        record(events.StepStarted(msgspec.structs.replace(step, runner_status=0, modules=[])))
        record(events.Selected([(f"{module}::t{n}", module) for n, (module, _) in enumerate(story.tests)]))
        left = [list(tries) for _, tries in story.tests]
        turns = [index for index, tries in enumerate(left) for _ in tries]
        for index in rng.sample(turns, len(turns)):
            record(events.Attempted(index, Attempt(verdict=left[index].pop(0), message=rng.choice(ODD_TEXT))))
        for incident in story.incidents:
            record(events.Happened(incident))
        record(events.StepEnded(step))
        for gate in check_gates(results.latest_step(), results.latest_tests(), story.incidents):
            record(events.Happened(gate))
    record(events.RunEnded(1.0, stop_signal))
    return journal


def judged(start, journal):
    results = SummaryBuilder(start)
    for line in journal:
        results.apply(msgspec.json.decode(line, type=events.Event))
    summary = results.summary()
    junit = ElementTree.fromstring(b"".join(junit_xml(summary)))
    red = any(junit.find(f".//testcase/{tag}") is not None for tag in ("failure", "error"))
    of_a_command = any(step.runner == "exec" and step.runner_status == 5 for step in summary.steps)
    assert red == (summary.exit_code not in (0, 5) or (summary.exit_code == 5 and of_a_command))
    own = [case for case in junit.iter("testcase") if case.get("classname") != "proctor"]
    assert len(own) == len(summary.tests) + sum(len(step.modules) for step in summary.steps)
    said_green = closing(summary, full=True, timings=True).splitlines()[-1].startswith("proctor: green")
    assert said_green == (summary.exit_code == 0) == (merge([ShardRun("whole.json", summary)]).exit_code == 0)
    assert bool(summary.reason) == (summary.exit_code != 0)
    if summary.reason == "no step ran":
        assert all(step.state == "skipped" for step in summary.steps)
    return summary.exit_code


@pytest.mark.parametrize("seed", range(8))
def test_a_run_is_green_exactly_when_it_is_proven(seed, monkeypatch):
    monkeypatch.setenv("GITHUB_ACTIONS", "true" if seed % 2 else "")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "/dev/null")
    monkeypatch.setenv("NO_COLOR", "1")
    rng = random.Random(seed)
    seen = set()
    for _ in range(120):
        plan = rng.choice([None, None, "ci"])
        names = ["build", "test"] if plan else [None]
        stories = [random_story(rng, name, round) for name in names for round in range(1, rng.choice([2, 2, 3]))]
        stop_signal = rarely(rng, None, None, 15)
        start = events.RunStarted(events.JOURNAL_FORMAT, "id", "1", "run", plan, 0.0, "/", None, None, Machine())
        journal = journal_of(rng, start, stories, stop_signal)

        status = judged(start, journal)
        seen.add(status)
        proven = all(each.is_proven() for each in stories) and any(each.step.state == "ran" for each in stories)
        assert (status == 0) == (proven and not stop_signal), stories
        # A command's own status is passed on, whatever it is. Otherwise a failure is never taken for less.
        if plan or not any(each.step.runner == "exec" and each.step.runner_status for each in stories):
            if any(each.went_wrong() and each.step.runner_status != 10 for each in stories):
                assert status not in (0, 5, 10), stories
            if status == 5:
                assert all(each.is_proven() or each.step.runner_status == 5 for each in stories), stories
        for cut in rng.sample(range(len(journal)), 2):
            assert judged(start, journal[:cut]) not in (0, 5), (cut, stories)
    assert {0, 1, 2, 10, 143} <= seen
