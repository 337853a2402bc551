import itertools
import random
from collections import Counter

import pytest

from proctor._diagnose.causes.cpus import on_cpus
from proctor._diagnose.setup import Condition, Setup, Symptom


def suite(size):
    return [f"test_{number // 10:03}.py::test_{number}" for number in range(size)]


TESTS = suite(60)
TARGET = TESTS[45]
OTHER_RUNS = 2  # the real command also lists the tests, and tries out the command that it prints


def imported(setup, module):
    return setup.imports is None or module in setup.imports or any(test.startswith(module) for test in setup.before)


def left_dirty(setup, polluters, cleaners):
    last = [test for test in setup.before if test in polluters or test in cleaners][-1:]
    return bool(last) and last[0] in polluters


def test_one_polluter_among_a_thousand_takes_at_most_25_runs(simulate):
    tests, draw = suite(1001), random.Random(1)
    for seed in range(60):
        polluter, target = draw.sample(tests, 2)
        finding, runs = simulate(tests, target, lambda setup, _, polluter=polluter: polluter in setup.before, seed)
        assert (finding.cause, finding.setup) == ("order", Setup(before=(polluter,)))
        assert runs + OTHER_RUNS <= 25


def test_tests_that_fail_at_random_get_no_cause(simulate):
    def cause(seed):
        rate = 0.1 + 0.4 * (seed % 100) / 99
        return simulate(TESTS, TARGET, lambda _, draw: draw.random() < rate, seed)[0].cause

    causes = Counter(map(cause, range(300)))
    assert causes["random"] >= 297, causes


@pytest.mark.parametrize("luck", [".F", "F.", "..F", ".FF", "..FF", ".FF.", "...F", "...FFF", "." * 9 + "F"])
def test_a_rhythm_is_no_cause(simulate, luck):
    for size in (2, 9, 60):
        turns, tests = itertools.cycle(luck), suite(size)
        assert simulate(tests, tests[-1], lambda *_, turns=turns: next(turns) == "F")[0].cause == "random"


@pytest.mark.parametrize("cleaners", [[20], [5, 20], [*range(10), *range(11, 60)]], ids=["after", "around", "all"])
def test_a_polluter_that_others_clean_up_after(simulate, cleaners):
    finding, _ = simulate(TESTS, TARGET, lambda setup, _: left_dirty(setup, [TESTS[10]], [TESTS[i] for i in cleaners]))
    assert (finding.cause, finding.setup.before) == ("order", (TESTS[10],))


@pytest.mark.parametrize("together", [(3, 40), (7, 8), (2, 55), (1, 22, 50)])
def test_tests_that_pollute_only_together(simulate, together):
    culprits = tuple(TESTS[index] for index in together)
    finding, _ = simulate(TESTS, TARGET, lambda setup, _: set(culprits) <= set(setup.before))
    assert (finding.cause, finding.setup) == ("order", Setup(before=culprits))


@pytest.mark.parametrize("module", ["test_001.py", "test_005.py"])
def test_pollution_at_import(simulate, module):
    finding, _ = simulate(TESTS, TARGET, lambda setup, _: imported(setup, module))
    assert (finding.cause, finding.setup) == ("order", Setup(imports=(module,)))


def test_an_import_and_a_test_together(simulate):
    finding, _ = simulate(TESTS, TARGET, lambda setup, _: imported(setup, "test_005.py") and TESTS[3] in setup.before)
    assert finding.setup == Setup(before=(TESTS[3],), imports=("test_005.py",))


@pytest.mark.parametrize(("alone", "after", "least"), [(0, 0.5, 38), (0, 0.3, 32), (0.1, 0.9, 38), (0.3, 1, 38)])
def test_order_dependence_that_is_itself_a_matter_of_chance(simulate, alone, after, least):
    def rule(setup, draw):
        return draw.random() < (after if TESTS[17] in setup.before else alone)

    findings = [simulate(TESTS, TARGET, rule, seed)[0] for seed in range(40)]
    named = [finding.setup.before for finding in findings if finding.p_value is not None]
    assert named.count((TESTS[17],)) >= least
    assert all(TESTS[17] in culprits for culprits in named)


def test_a_race_that_one_cpu_makes_likely_is_not_put_down_to_load(simulate):
    def rule(setup, draw):
        return draw.random() < (0.7 if setup.cpus == 1 or setup.load or setup.beside else 0.04)

    causes = Counter(simulate(TESTS[40:46], TARGET, rule, seed)[0].cause for seed in range(100))
    assert causes["cpus"] >= 99, causes


@pytest.mark.parametrize(
    ("cause", "rule"),
    [
        ("always", lambda setup: True),
        ("not-reproduced", lambda setup: False),
        ("needs", lambda setup: TESTS[50] not in setup.before),
        ("cpus", lambda setup: setup.cpus == 1),
        ("cpus", lambda setup: setup.cpus != 1),
        ("load", lambda setup: setup.load),
        ("parallel", lambda setup: TESTS[4] in setup.beside),
        ("hash-seed", lambda setup: int(setup.env.get("PYTHONHASHSEED", 1)) % 3 == 0),
        ("hash-seed", lambda setup: int(setup.env.get("PYTHONHASHSEED", 1)) % 3 != 0),
        ("repeat", lambda setup: TARGET in setup.before),
        ("env", lambda setup: setup.env.get("LC_ALL") == "C"),
        ("env", lambda setup: "TZ" not in setup.env),
        ("limit", lambda setup: not setup.ulimit),
        ("date", lambda setup: "-02-29" in (setup.pin_date or "")),
        ("date", lambda setup: "-12-31" in (setup.pin_date or "")),
        ("not-reproduced", lambda setup: setup.pin_date),  # setting the clock at all breaks it
        ("seed", lambda setup: setup.pin_seed == 1234),
        ("threads", lambda setup: setup.switch_interval == 1),
        ("listing-order", lambda setup: setup.listing_order == "sorted"),
        ("listing-order", lambda setup: setup.listing_order != "sorted"),
    ],
)
def test_each_cause(simulate, cause, rule):
    assert simulate(TESTS, TARGET, lambda setup, _: rule(setup))[0].cause == cause


def test_the_recorded_failure_is_the_one_explained(simulate):
    def rule(setup, _):
        return "refused" if TESTS[5] in setup.before else "wrong total" if TESTS[40] in setup.before else ""

    known = {"failure": Symptom("failed", "wrong total"), "orders": (tuple(TESTS[30:45]),)}
    assert simulate(TESTS, TARGET, rule, **known)[0].setup.before == (TESTS[40],)
    assert simulate(TESTS, TARGET, rule)[0].setup.before == (TESTS[5],)


def test_conditions_that_were_given_stay_only_if_they_matter(simulate):
    given = (on_cpus(2), Condition("load", "under load", {"load": 3}))
    finding, _ = simulate(TESTS, TARGET, lambda setup, _: setup.cpus and TESTS[3] in setup.before, conditions=given)
    assert (finding.cause, finding.setup) == ("order", Setup(before=(TESTS[3],), conditions=given[:1]))


@pytest.mark.parametrize("notes", [{"elsewhere": ["/home/me/.app"]}, {}], ids=["seen", "unseen"])
def test_a_file_left_in_the_home_directory(simulate, notes):
    home = set()

    def rule(setup, _):
        files = set() if setup.private else home
        files |= {TESTS[3]} & set(setup.before)
        return bool(files)

    finding, _ = simulate(TESTS, TARGET, rule, notes=notes)
    assert (finding.cause, finding.setup.before) == ("order", (TESTS[3],))
    finding, _ = simulate(TESTS, TARGET, rule, notes=notes)  # now it is there from the start
    assert (finding.cause, finding.left_by) == ("file", (TESTS[3],))


def test_a_condition_that_gives_another_failure_is_not_the_cause(simulate):
    def rule(setup, _):
        return "undecodable" if "LC_ALL" in setup.env else "too many files" if setup.ulimit else ""

    assert simulate(TESTS, TARGET, rule)[0].cause == "env"
    assert simulate(TESTS, TARGET, rule, failure=Symptom("failed", "refused"))[0].cause == "not-reproduced"


def test_of_a_runs_differences_only_the_one_that_gives_its_failure_is_named(simulate):
    def rule(setup, _):
        return "no server" if "CI" in setup.env else "wrong day" if "TZ" in setup.env else ""

    differences = tuple(Condition("env", name, {"env": {name: "x"}}, name) for name in ("CI", "LANG", "TZ"))
    for kind, words in (("no server", "CI"), ("wrong day", "TZ")):
        finding, _ = simulate(TESTS, TARGET, rule, failure=Symptom("failed", kind), conditions=differences)
        assert [each.words for each in finding.setup.conditions] == [words]


@pytest.mark.parametrize("rate", [0.01, 0.3, 0.9, 0.99])
def test_an_unseeded_draw_gets_a_seed_that_always_fails(simulate, rate):
    def rule(setup, draw):
        return (draw if setup.pin_seed is None else random.Random(setup.pin_seed)).random() < rate

    causes = Counter(simulate(TESTS, TARGET, rule, seed)[0].cause for seed in range(30))
    assert causes["seed"] >= 29, causes


def test_a_port_that_the_first_experiment_leaves_in_use(simulate):
    runs = itertools.count()
    finding, _ = simulate(TESTS, TARGET, lambda setup, _: next(runs) and not setup.ports, notes={"port": ["8000"]})
    assert finding.cause == "port"


def test_no_budget_is_too_small_for_an_honest_answer(simulate):
    for budget in range(25):
        finding, runs = simulate(TESTS, TARGET, lambda setup, _: TESTS[3] in setup.before, budget=budget)
        assert runs <= budget
        if finding.cause == "order":
            assert TESTS[3] in finding.setup.before
            assert len(finding.setup.before) == 1 or not finding.smallest
        else:
            assert (finding.cause, finding.p_value) == ("not-reproduced", None)
    assert finding.setup.before == (TESTS[3],)
