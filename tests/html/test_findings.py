"""The pages of compare, why, hunt and history."""

import shlex

import pytest

from proctor._model import diagnosis, history_view
from proctor._report.html import compare_page, history_page, hunt_page, why_page

# For each drawing in a table, its low end, dot and high end, read off the screen against the table's own axis.
READ_OFF = """
const middle = (element) => { const box = element.getBoundingClientRect(); return box.x + box.width / 2; };
const table = document.querySelector(arguments[0]);
const ticks = table.querySelectorAll("thead text"), [zero, top] = [ticks[0], ticks[ticks.length - 1]];
const rate = (x) => ((x - middle(zero)) / (middle(top) - middle(zero))) * parseFloat(top.textContent) / 100;
return [...table.querySelectorAll(".interval")].map((line) => {
  const { left, right } = line.getBoundingClientRect();
  return [left, middle(line.parentNode.querySelector("circle")), right].map(rate);
});
"""


@pytest.mark.parametrize("width", [1400, 400])
def test_compare_draws_rare_rates_to_scale(tab, examples, width):
    tab.open(compare_page(examples.comparison()), width=width)
    first, second = tab.run(READ_OFF, ".rates")
    assert first == pytest.approx([0.001334, 18 / 8000, 0.003554], abs=3e-5)
    assert second == pytest.approx([0, 0, 0.000461], abs=3e-5)
    for expected in ("The arms differ", "p = 7.6e-06", "18 of 8,000", "That only warm can fail.", "loading warm"):
        assert expected in tab.text("main")


def test_compare_stopped_before_any_trial_draws_no_rate(tab):
    arms = [diagnosis.Arm(name=name, trials=0, failures=0, interval=(0, 1)) for name in "ab"]
    tab.open(compare_page(diagnosis.Comparison(arms=arms, p_value=1, conclusion="inconclusive", interrupted=True)))
    assert (tab.texts("h1"), tab.run(READ_OFF, ".rates")) == (["Inconclusive"], [])
    assert "interrupted" in tab.text(".verdict")


def test_why_draws_each_experiment_that_had_a_verdict(tab, examples):
    explanation = examples.explanation()
    tab.open(why_page(explanation))
    expected = [[each.interval[0], each.failures / each.runs, each.interval[1]] for each in explanation.experiments[:4]]
    assert tab.run(READ_OFF, ".rates") == [pytest.approx(each, abs=0.01) for each in expected]
    assert tab.texts("pre") == ["proctor run test_polluter", "KeyError: test_polluter"]
    assert "1 without a verdict" in tab.text(".rates")


def test_why_tells_of_imports_and_of_a_search_that_was_cut_short(tab, examples):
    explanation = examples.explanation()
    explanation.culprits, explanation.imports, explanation.complete = ["a.py::t", "b.py::t"], ["b.py"], False
    tab.open(why_page(explanation))
    assert "cut short" in tab.text("h1")
    assert "a.py::t\nb.py::t importing its module is enough" in tab.text("main")


def test_the_heading_of_why_can_be_pasted(tab, examples):
    explanation = examples.explanation("it's  $HOME; " + "x" * 500)
    assert shlex.split(tab.open(why_page(explanation)).text(".command")) == ["proctor", "why", explanation.test]


def test_hunt_puts_the_victims_of_one_culprit_together(tab, examples):
    tab.open(hunt_page(examples.hunt()))
    assert tab.texts("h1") == ["3 flaky tests"]
    assert tab.texts(".finding h2 small") == ["order, 2 tests", "not-reproduced, 1 test"]
    assert "changed at test_polluter:3" in tab.text(".change")


def test_each_cause_has_its_own_title():
    pages = [
        why_page(diagnosis.Explanation(test="t", cause=cause, runs=0, reproduce=""))
        for cause in diagnosis.CauseName.__args__
    ]
    assert len({page.split(b"<title>")[1].split(b"</title>")[0] for page in pages}) == len(pages)


def test_history_has_a_strip_and_rates_by_label(tab, examples):
    tab.open(history_page(examples.history()))
    assert "".join(tab.texts(".strip li")) == "✓" * 20 + "✕✓↻»✕" + "✓" * 16
    assert tab.texts(".test .rates tbody th") == ["branch main", "event pull_request", "event nightly"]
    assert tab.run(READ_OFF, ".test .rates")[1] == pytest.approx([0.067, 0.3, 0.652], abs=0.01)
    for expected in ("1 flaky test", "only ever been skipped", "never failed under nightly", "7 deaths", "OSError"):
        assert expected in tab.text("main")


def test_history_links_only_to_web_addresses(tab, examples):
    view = examples.history()
    view.tests[0].strip[20].source = "https://ci.example/job/1"
    view.tests[0].strip[22].source = "javascript:void(0)"
    tab.open(history_page(view))
    assert tab.run("return [...document.querySelectorAll('.test a')].map(a => a.href)") == ["https://ci.example/job/1"]


def test_an_empty_history_and_a_long_one():
    assert b"No test found" in history_page(history_view.History(tests=[]))
    tests = [history_view.TestHistory(id=f"t{n}", runs=9, failures=0, skips=0, flaky=False, by={}) for n in range(1500)]
    assert b"and 500 more" in history_page(history_view.History(tests=tests))
