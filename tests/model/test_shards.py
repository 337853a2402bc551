import random

import pytest

from proctor._model.shards import digest, share


def suite(modules, tests):
    return [f"test_{m}.py::test_{t}" for m in range(modules) for t in range(tests)]


def shares(ids, count, durations=None, groups=None):
    keys = [(groups or {}).get(name) for name in ids]
    return [[ids[at] for at in share(ids, keys, k, count, durations or {})] for k in range(1, count + 1)]


@pytest.mark.parametrize("seed", range(10))
def test_shards_agree_in_any_order_cover_all_and_balance(seed):
    rng = random.Random(seed)
    for _ in range(30):
        ids = [f"m{rng.randrange(8)}.py::t{rng.randrange(40)}" for _ in range(rng.randrange(150))]
        groups = {name: rng.choice("abcde") for name in ids if rng.random() < 0.1}
        durations = {name: 0.001 + rng.expovariate(1) ** 3 for name in ids}
        count = rng.randint(1, 9)
        found = shares(ids, count, durations, groups)
        assert sorted(name for each in found for name in each) == sorted(ids)
        assert all(each == [name for name in ids if name in each] for each in found)
        again = shares(rng.sample(ids, len(ids)), count, durations, groups)
        assert list(map(sorted, again)) == list(map(sorted, found))
        for key in set(groups.values()):
            assert sum(any(groups.get(name) == key for name in each) for each in found) == 1
        units = [
            sum(durations[each] for each in ids if groups.get(each, each) == groups.get(name, name)) for name in ids
        ]
        longest = max(sum(map(durations.get, each)) for each in found)
        assert longest <= 1.45 * max([sum(map(durations.get, ids)) / count, *units])


def test_modules_stay_whole_where_balance_allows():
    found = shares(suite(12, 10), 4)
    assert [(len(each), len({name.partition("::")[0] for name in each})) for each in found] == [(30, 3)] * 4


def test_one_large_module_is_cut_into_unbroken_runs():
    ids = [f"test_a.py::test_{n:03}" for n in range(90)]
    assert shares(ids, 3) == [ids[:30], ids[30:60], ids[60:]]


def test_unittest_modules_stay_whole_too():
    ids = [f"pkg.test_{m}.Case{c}.test_{t}" for m in range(4) for c in range(2) for t in range(3)]
    assert [len({name.split(".")[1] for name in each}) for each in shares(ids, 2)] == [2, 2]


def test_a_slow_test_gets_a_shard_of_its_own():
    ids = suite(2, 10)
    assert [ids[4]] in shares(ids, 2, dict.fromkeys(ids, 1.0) | {ids[4]: 19.0})


@pytest.mark.parametrize("odd", [float("nan"), float("inf"), -1.0, None])
def test_a_test_without_a_usable_duration_counts_as_typical(odd):
    ids = suite(1, 12)
    durations = dict.fromkeys(ids[:6], 5.0) | ({} if odd is None else dict.fromkeys(ids[6:], odd))
    assert list(map(len, shares(ids, 3, durations))) == [4, 4, 4]


def test_more_shards_than_tests():
    assert sorted(map(len, shares(suite(1, 2), 5))) == [0, 0, 0, 1, 1]


def test_the_digest_knows_the_tests_but_not_their_order():
    assert digest(["a", "b\udcff"]) == digest(["b\udcff", "a"])
    assert len({digest(ids) for ids in ([], [""], ["a", "b"], ["ab"], ["a\nb"], ["a", "a", "b"])}) == 6
