"""The page stays small, however much the tests have to say."""

import random

from proctor._model.summary import Incident
from proctor._report.html import payload, run_page


def test_fifty_thousand_tests_take_under_ten_megabytes_and_each_can_be_found(tab, make):
    chance = random.Random(3)
    tests = [
        make.test(
            f"tests/test_{n // 50}.py::test_case_{n}[{chance.getrandbits(64):x}]",
            make.attempt("passed", f"gw{n % 8}", n / 80, chance.random() / 10, output={"stdout": f"said {n}"}),
        )
        for n in range(50_000)
    ]
    page = run_page(make.summary(tests, exit_code=0))
    assert len(page) < 10_000_000
    assert "said 49999" in tab.open(page, f"#test={tests[-1].id}").details(tests[-1].id)


def test_past_the_budget_texts_are_cut_but_the_first_failures_keep_theirs(tab, make, monkeypatch):
    monkeypatch.setattr(payload, "BUDGET", 400_000)
    chance = random.Random(3)
    outputs = [f"first {chance.randbytes(2000).hex()} last" for _ in range(500)]
    tests = [make.test(f"t{n}", make.attempt("failed", output={"stdout": text})) for n, text in enumerate(outputs)]
    page = run_page(make.summary(tests))
    assert len(page) < 500_000
    assert outputs[0] in tab.open(page, "#test=t0").details("t0")
    assert "most texts are cut to" in tab.text("#explorer")
    tab.open(page, "#test=t499").details("t499")
    [shown] = tab.texts("#details pre")
    assert shown.startswith("first")
    assert shown.endswith("last")
    assert "characters left out" in shown


def test_of_thousands_of_incidents_those_that_matter_are_listed(make):
    leaks = [Incident(kind="leak", phase="teardown", detail="left a process") for _ in range(5000)]
    page = run_page(make.summary([], [*leaks, Incident(kind="gate", phase="run", detail="too few ran")])).decode()
    assert page.count("left a process") == 99
    assert "too few ran" in page
    assert "4,901 more" in page
