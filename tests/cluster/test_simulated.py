"""How the client divides work, on made-up hosts."""

import itertools
import random
from collections import Counter

import pytest
from simulated_cluster import FakeHost, Simulation, case


def random_run(seed):
    draw = random.Random(seed)
    marks = [{}] * 12 + [{"lock": "a"}, {"lock": ["a", "b"]}, {"alone": True}, {"gpus": 2}, {"group": "g"}]
    cases = [
        case(number, draw.choice([0.01, 0.1, 3]), fails=draw.random() < 0.02, **draw.choice(marks))
        for number in range(draw.randint(1, 60))
    ]
    hosts = [FakeHost(draw.choice([1, 1, 5]), gpus) for gpus in [2, *draw.choices([0, 1], k=draw.randint(0, 5))]]
    for host in draw.sample(hosts, min(len(hosts), draw.randint(0, 2))):
        host.lost_at = draw.uniform(0, 10)
    rounds, simulation = draw.choice([1, 1, 2, 7]), Simulation(cases, hosts)
    return cases, rounds, simulation, simulation.run(rounds)


@pytest.fixture(scope="module")
def runs():
    return [random_run(seed) for seed in range(40)]


def mark(test, name):
    return test.collected.marks[0][1].get(name) if test.collected.marks else None


def test_every_test_has_one_verdict_in_each_round_whatever_hosts_are_lost(runs):
    for cases, rounds, simulation, summary in runs:
        verdicts = [(each.collected.id, "failed" if each.fails else "passed") for each in cases]
        expected = [(number, *verdict) for number in range(1, rounds + 1) for verdict in verdicts]
        assert [(test.round, test.id, test.verdict) for test in summary.tests] == expected
        assert summary.exit_code == any(each.fails for each in cases)
        ended = Counter((each.test, each.round) for each in simulation.executions if each.reported)
        assert set(ended.values()) == {1}


def test_locks_and_alone_hold_across_hosts_and_rounds(runs):
    for cases, _, simulation, _ in runs:
        for one, other in itertools.combinations(sorted(simulation.executions, key=lambda each: each.start), 2):
            if other.start < one.end:
                pair = cases[one.test], cases[other.test]
                assert not all(mark(each, "lock") for each in pair)
                assert not any(mark(each, "alone") for each in pair)


def test_gpu_tests_go_to_hosts_that_have_enough(runs):
    for cases, _, simulation, _ in runs:
        for each in simulation.executions:
            assert len(each.host.gpus) >= (mark(cases[each.test], "gpus") or 0)


def test_a_group_stays_in_one_share_unless_its_host_is_lost(runs):
    for cases, rounds, simulation, summary in runs:
        shares = {each.share for each in simulation.executions if cases[each.test].collected.group}
        assert len(shares) <= rounds + len(summary.incidents)


def efficiency(cases, hosts):
    ideal = sum(each.seconds for each in cases) / sum(1 / host.slowness for host in hosts)
    return ideal / Simulation(cases, hosts, start_up=0.5).run().duration


def test_a_slow_host_does_not_set_the_pace():
    hosts = [FakeHost(slowness) for slowness in (1, 1, 1, 20)]
    assert efficiency([case(number, 0.2) for number in range(2000)], hosts) > 0.9


def test_slow_tests_that_no_record_foretells_are_divided_anew():
    cases = [case(number, 5 if 100 <= number < 200 else 0.01) for number in range(2000)]
    assert efficiency(cases, [FakeHost() for _ in range(4)]) > 0.8


def test_with_enough_rounds_each_runs_whole_on_one_host():
    simulation = Simulation([case(number, 1) for number in range(20)], [FakeHost() for _ in range(3)])
    simulation.run(rounds=7)
    assert len({(each.round, each.share) for each in simulation.executions}) == 7
    assert len({each.host for each in simulation.executions}) == 3


def test_a_test_runs_again_twice_at_most():
    cases = [case(0, 1), case(1, 1, kills_host=True), case(2, 1)]
    summary = Simulation(cases, [FakeHost()]).run()
    assert [test.verdict for test in summary.tests] == ["passed", "crashed", "passed"]
    assert [each.verdict for each in summary.tests[1].attempts] == ["not_run", "not_run", "crashed"]


def test_late_news_does_not_make_shares_look_slow():
    cases, hosts = [case(number, 1) for number in range(2000)], [FakeHost() for _ in range(40)]
    assert Simulation(cases, hosts, start_up=10, pause=2).run().duration < 110  # 50 of tests, and three start-ups
