"""The page of a run in a browser: what it shows, and finding a test in it."""

import json

import pytest
from support import wait_for

from proctor._model.settings import Settings
from proctor._model.summary import Incident, ModuleResult, Process, Sample, Step
from proctor._report.html import run_page
from proctor._store.runs import parse_summary

ENTER, ESCAPE, TAB, DOWN = "\ue007", "\ue00c", "\ue004", "\ue015"
SUM = "test_a.py::test_sum[1+1 & 50%]"

BOX = "return document.querySelector(arguments[0]).getBoundingClientRect().toJSON()"

# A reader who holds the End key can be at the new end of the list before the next frame.
KEEP_AT_THE_END = """
const list = document.getElementById("tests"), toEnd = () => (list.scrollTop = list.scrollHeight);
new MutationObserver(toEnd).observe(list.querySelector("tbody"), { childList: true });
toEnd();
"""


@pytest.fixture
def page(examples):
    return run_page(examples.run())


def listed(tab):
    return tab.texts("#tests tbody code")


def test_the_verdict_and_the_incidents_come_first_and_a_burst_leads(tab, page):
    tab.open(page)
    assert [text.split()[0] for text in tab.texts("h1, h2")] == ["✕Failed", "Incidents", "Timeline", "Tests", "About"]
    assert {"◆5 crashed", "↻1 flaky", "✓203 passed"} < set(tab.texts(".counts a"))
    assert sum(int(text[1:].split()[0]) for text in tab.texts(".counts a")) == 213
    kinds = tab.texts(".incident .badge")
    assert (kinds[0], kinds[-1]) == ("✱burst", "≈leak")


def test_the_worst_tests_are_listed_first_and_the_rest_come_on_scrolling(tab, page):
    tab.open(page)
    assert tab.texts("#tests tbody .by-verdict")[4:9] == ["◆crashed", "◔timeout", "✕failed", "↻flaky", "○not run"]
    assert len(listed(tab)) == 100
    tab.run(KEEP_AT_THE_END)
    wait_for(lambda: len(listed(tab)) == 213)


def test_sorting_by_duration(tab, page):
    tab.open(page).find("th.by-duration button").click()
    assert listed(tab)[:2] == ["test_b.py::test_slow", "test_a.py::test_hang"]


def test_a_failure_shows_its_traceback_and_output(tab, page):
    tab.open(page).find("#tests tbody tr:nth-child(7) .by-verdict").click()
    text = tab.details(SUM)
    for expected in ("E       assert 41 == 42", "stdout\nadding up", "a warning", "test_a.py:7", "run alone: passed"):
        assert expected in text


@pytest.mark.firefox_too
def test_a_hang_shows_its_process_tree_and_what_else_was_going_on(tab, page):
    text = tab.open(page, "#test=test_a.py::test_hang").details("test_a.py::test_hang")
    assert tab.texts(".tree > li > pre") == ["test_hang (test_a.py:12)"]
    assert tab.texts(".tree > li > ul > li > pre") == ["spin (spin.py:3)"]
    for expected in (
        "blocked",
        "98% of a CPU",
        "CPU pressure up to 90%",
        "left sleep 100 running",
        "test_b.py::test_slow",
    ):
        assert expected in text
    assert "test_leaky" not in text
    assert "test_e0.py::test_killed" in tab.texts(".beside code")  # it had ended long before the hang did
    assert tab.texts(".before code") == ["test_a.py::test_served", SUM]


@pytest.mark.parametrize("fragment", ["#incident=3", "#test=test_b.py::test_retried"])
def test_a_crashed_test_is_not_listed_beside_itself(tab, page, fragment):
    tab.open(page, fragment).details("test_b.py::test_retried")
    assert tab.texts(".beside code, .before code") == ["test_b.py::test_leaky", "test_b.py::test_slow"]


def test_a_stack_leaves_long_folders_to_a_tooltip(tab, make):
    paths = ["/app/.venv/lib/python3.12/site-packages/db/pool.py", "/app/test_a.py", "/apple/other.py"]
    incident = Incident(kind="crash", phase="call", report="\n".join(f"f ({path}:7)" for path in paths))
    summary = make.summary([], [incident], steps=[Step(runner="pytest", root="/app")])
    tab.open(run_page(summary), "#incident=1").details("The whole run")
    assert tab.texts("#details pre") == ["f (…/db/pool.py:7)\nf (test_a.py:7)\nf (/apple/other.py:7)"]
    assert tab.run("return [...document.querySelectorAll('#details pre span')].map(span => span.title)") == paths


def test_the_command_is_shown_with_its_options(make):
    settings = Settings(timeout=90.0, workers=2, no_fork=True, private=("A", "B"), env={"K": "v"}, shard=(1, 3))
    page = run_page(make.summary([], steps=[Step(runner="exec", args=["make"], settings=settings)]))
    assert b"proctor exec --timeout 90 -n 2 --no-fork --private A --private B --env K=v --shard 1/3 -- make" in page


def test_every_attempt_is_shown(tab, page):
    tab.open(page, "#test_b.py::test_retried").details("test_b.py::test_retried")
    assert tab.texts("#details h3 .badge") == ["◆crash", "◆crashed", "✓passed"]


def test_an_incident_leads_to_its_test(tab, page):
    tab.open(page).find(".incident:last-child").click()
    assert "until 8.50s" in tab.details("test_b.py::test_leaky")
    tab.find("#details a").click()
    wait_for(lambda: "Attempt 1" in tab.text("#details"))


def test_the_address_of_an_open_test_opens_it_again_and_back_closes_it(tab, page):
    tab.open(page).find("#tests tbody tr:nth-child(7) a").click()
    tab.details(SUM)
    fragment = tab.fragment
    tab.driver.back()
    wait_for(lambda: not tab.find("#details").is_displayed())
    assert "assert 41 == 42" in tab.open(page, fragment).details(SUM)


@pytest.mark.parametrize(("fragment", "title"), [("#test=gone%", "gone%"), ("#incident=99", "Incident 99")])
def test_an_address_that_names_nothing_says_so(tab, page, fragment, title):
    assert "nothing of that name" in tab.open(page, fragment).details(title)


def test_search_and_filters_combine_and_last_in_the_address(tab, page):
    tab.open(page).press("/", "DIED sig")
    assert tab.text("#found") == "6 of 213"
    tab.find("#filters [value=flaky]").click()
    assert listed(tab) == ["test_b.py::test_retried"]
    assert listed(tab.open(page, tab.fragment)) == ["test_b.py::test_retried"]
    tab.press("/", "no such thing")
    assert listed(tab) == []
    tab.find("#none-found a").click()
    assert tab.text("#found") == "213"


def test_a_count_in_the_verdict_filters_and_drops_an_old_search(tab, page):
    tab.open(page, "#q=quick").find(".counts a[href$=skipped]").click()
    assert listed(tab) == ["test_c.py::test_gpu"]


@pytest.mark.firefox_too
def test_back_undoes_a_filter_and_then_a_whole_search(tab, page):
    tab.open(page).press("/", "test_b")
    tab.find("#filters [value=flaky]").click()
    for found in ("3 of 213", "213"):
        tab.driver.back()
        wait_for(lambda expected=found: tab.text("#found") == expected)


def test_the_search_knows_verdicts_and_incidents(tab, make):
    tests = [make.test("a", make.attempt("passed")), make.test("b", make.attempt("timeout"))]
    tests.append(make.test("c", make.attempt("crashed"), make.attempt("passed")))
    tab.open(run_page(make.summary(tests, [Incident(kind="leak", phase="call", subject="a", detail="left redis")])))
    for query, name in {"leak": "a", "redis": "a", "timeout": "b", "timed out": "b", "crashed": "c"}.items():
        tab.press("/", query)
        assert listed(tab) == [name]
        tab.run("document.activeElement.blur()")


@pytest.mark.firefox_too
def test_a_link_to_a_test_far_down_the_list_shows_its_row(tab, page):
    name = "test_d.py::test_quick[190]"
    tab.open(page, f"#test={name}").details(name)
    assert tab.texts("#tests [aria-current] code") == [name]
    tab.settle()
    row, frame = (tab.run(BOX, selector) for selector in ("#tests [aria-current]", "#tests"))
    assert frame["top"] < row["top"] < row["bottom"] <= min(frame["bottom"], tab.run("return innerHeight") + 1)
    for _ in range(3):
        tab.run("document.querySelector('#earlier button').click()")
    assert listed(tab)[0] == "test_e0.py::test_killed"
    assert not tab.find("#earlier").is_displayed()


def test_quarantine_and_memory_are_shown(tab, make):
    shaky = make.test(
        "shaky", make.attempt("failed", memory=50 << 20), quarantined="ticket 412", quarantined_until="2099-01-01"
    )
    greedy = make.test("greedy", make.attempt("passed", memory=3 << 29, memory_gained=200 << 20))
    tab.open(run_page(make.summary([shaky, greedy], exit_code=0)))
    assert tab.texts(".counts a") == ["⚑1 quarantined", "✓1 passed"]
    assert "ticket 412, until 2099-01-01" in tab.text("#quarantine")
    assert "200M kept after greedy" in tab.text("#growth")
    tab.find("th.by-memory button").click()
    assert tab.texts("td.by-memory") == ["1.5G", "50M"]
    tab.find("#quarantine a").click()
    assert "quarantined: ticket 412" in tab.details("shaky")


def test_the_keyboard_walks_the_list(tab, page):
    tab.open(page).run("document.querySelector('th.by-duration button').focus()")
    tab.press(TAB)
    tab.press(DOWN)
    tab.press(ENTER)
    tab.details("test_e1.py::test_killed")
    tab.press("n")
    tab.details("test_e2.py::test_killed")
    tab.press(ESCAPE)
    assert not tab.find("#details").is_displayed()
    assert tab.driver.switch_to.active_element.text == "test_e1.py::test_killed"


def test_each_step_and_round_has_its_own_address(tab, make):
    steps = [Step(name="unit", round=n, runner="pytest", start=n, duration=1, exit_code=int(n == 2)) for n in (1, 2, 3)]
    steps.append(Step(name="gpu", runner="exec", args=["make"], state="not_run", reason="needs 2 GPUs", exit_code=10))
    tests = [
        make.test("t", make.attempt(verdict, start=n, message=f"{verdict} {n}"), step="unit", round=n)
        for n, verdict in [(1, "passed"), (2, "failed"), (3, "passed"), (3, "skipped")]
    ]
    page = run_page(make.summary(tests, steps=steps, plan="nightly"))
    assert "failed 2" in tab.open(page, "#test=t").details("t")
    assert "1 of 4 ended badly" in tab.text("#details")
    assert "needs 2 GPUs" in tab.text("#steps")
    links = tab.run("return [...document.querySelectorAll('#tests tbody a')].map(a => a.hash)")
    for link, message in zip(links, ["failed 2", "skipped 3", "passed 1", "passed 3"], strict=True):
        assert message in tab.open(page, link).details("t")


def test_another_shards_tests_did_not_run_beside_this_one(tab, make):
    workers = {"own": "shard1/gw0", "beside": "shard1/gw1", "far": "shard2/gw0"}
    tests = [make.test(name, make.attempt("passed", worker)) for name, worker in workers.items()]
    tab.open(run_page(make.summary(tests)), "#test=own").details("own")
    assert tab.texts("#details td code") == ["beside"]


def test_a_summary_with_only_the_contracts_fields(tab):
    attempt = {"verdict": "crashed", "phase": "call", "worker": "gw0", "pid": 42, "signal": "SIGSEGV", "duration": 0.02}
    summary = {
        "schema": "proctor.run/1",
        "exit_code": 1,
        "counts": {"crashed": 1},
        "tests": [{"id": "a::b", "verdict": "crashed", "flaky": False, "attempts": [attempt]}],
        "incidents": [{"kind": "crash", "phase": "call", "subject": "a::b", "detail": "died of SIGSEGV"}],
    }
    tab.open(run_page(parse_summary(json.dumps(summary), "run.json")), "#test=a::b")
    assert "died of SIGSEGV" in tab.details("a::b")
    assert "laid end to end" in tab.text("#explorer")


def test_an_empty_run(tab, make):
    tab.open(run_page(make.summary([], exit_code=5))).press("n", "/")
    assert "No test was selected." in tab.text(".verdict")
    assert (tab.text("#explorer"), tab.text("#load-error")) == ("", "")


def test_a_module_that_was_not_collected_shows_why(tab, make):
    module = ModuleResult(id="test_a.py", verdict="failed", message="ImportError", detail="No module named 'gone'")
    tab.open(run_page(make.summary([], exit_code=2, steps=[Step(runner="pytest", modules=[module])])))
    tab.find(".module summary").click()
    assert "No module named 'gone'" in tab.text("#modules")
    assert tab.texts("h1") == ["✕Failed"]


def test_absurd_times_and_a_loop_of_parents_break_nothing(tab, make):
    loop = [Process(pid=1, parent=2), Process(pid=2, parent=1), Process(pid=3, parent=3)]
    incident = Incident(kind="leak", phase="call", subject="t", at=-5, until=-1e308, processes=loop)
    attempts = [make.attempt("failed", "", 1e308, 1e308), make.attempt("failed", "", -1, -1)]
    samples = [Sample(at=-1, pressure=7)]
    summary = make.summary([make.test("t", *attempts)], [incident], started=1e300, duration=1e300, samples=samples)
    tab.open(run_page(summary), "#test=t").details("t")
    assert tab.texts(".tree b") == ["1", "2", "3"]


def test_a_damaged_page_says_so(tab, page):
    tab.open(page.replace(b'id="data-index">H4sI', b'id="data-index">AAAA'))
    assert "damaged" in tab.text("#load-error")


@pytest.mark.chromium_only
def test_without_scripts_the_verdict_incidents_and_failures_are_there(tab, page):
    tab.open(page).driver.execute_cdp_cmd("Emulation.setScriptExecutionDisabled", {"value": True})
    try:
        tab.driver.refresh()
        text = tab.text("main")
    finally:
        tab.driver.execute_cdp_cmd("Emulation.setScriptExecutionDisabled", {"value": False})
    for expected in ("Failed", "left sleep 100 running", "need JavaScript", f"{SUM} assert 41 == 42"):
        assert expected in text
