import datetime
import random
import re

import pytest

from proctor._model.errors import UsageError
from proctor._model.overrides import NO_OPTIONS, OptionResolver
from proctor._model.settings import Override, TestOptions

TODAY = datetime.date(2027, 3, 1)


def test_the_closest_mark_wins_then_the_last_override_and_locks_add_up():
    resolver = OptionResolver(
        [Override(match="*", timeout=1, retries=1, gpus=1, lock=("a",)), Override(match="e2e/*", timeout=2, retries=2)]
    )
    marks = [((), {"timeout": "1h30m", "lock": "b"}), ((), {"timeout": 4, "max_memory": "1G", "lock": ["a", "c"]})]
    expected = TestOptions(timeout=5400, retries=2, gpus=1, max_memory=2**30, lock=("a", "c", "b"))
    assert resolver.options("e2e/test_a.py::test_b", marks) == expected
    assert resolver.options("e2e/test_a.py::test_c", []).timeout == 2


def test_tests_without_options_share_one_object():
    resolver = OptionResolver([Override(match="other", timeout=1)])
    assert resolver.options("test", []) is NO_OPTIONS
    assert resolver.options("test", [((), {"timeout": None})]) is NO_OPTIONS


def test_only_the_star_is_special():
    rng = random.Random(1)
    for _ in range(3000):
        pattern, name = ("".join(rng.choices(letters, k=rng.randrange(6))) for letters in ("aa[?**", "aa[?\n"))
        expected = re.fullmatch(".*".join(map(re.escape, pattern.split("*"))), name, re.DOTALL) is not None
        options = OptionResolver([Override(match=pattern, alone=True)]).options(name, [])
        assert bool(options.alone) == expected, (pattern, name)


def test_a_quarantine_holds_through_its_last_day():
    overrides = [Override(match="t", quarantine="ticket 412", until=TODAY, retries=1)]
    assert OptionResolver(overrides, TODAY).options("t", []).quarantine == "ticket 412"
    later = OptionResolver(overrides, TODAY + datetime.timedelta(1))
    assert later.options("t", []) == TestOptions(retries=1)
    assert later.notes(False) == ["the quarantine of t (ticket 412) ended on 2027-03-01: its tests count again"]


def test_an_override_without_tests_is_noted_only_for_a_whole_run():
    resolver = OptionResolver([Override(match="a*"), Override(match="b*")])
    resolver.options("a1", [])
    assert resolver.notes(whole_run=True) == ["the override for b* matches no test"]
    assert resolver.notes(whole_run=False) == []
    assert resolver.notes(whole_run=True, uncollected=["b.py"]) == []


@pytest.mark.parametrize(
    ("mark", "words"),
    [
        (((), {"timout": 1}), "no argument 'timout'; the nearest is timeout"),
        (((), {"leaks": "kil"}), "leaks: .* the nearest is kill"),
        (((), {"max_memory": 512}), "max_memory: .* give the unit"),
        (((5,), {}), "only keywords"),
    ],
)
def test_a_bad_mark_names_the_test_and_the_key(mark, words):
    with pytest.raises(UsageError, match=f"test_a.py::test_b: .*{words}"):
        OptionResolver([]).options("test_a.py::test_b", [mark])
