import random

import pytest
from scipy import stats

from proctor._model import statistics


def tables(count, seed):
    draw = random.Random(seed)
    for _ in range(count):
        n1, n2 = (draw.randint(1, draw.choice([4, 30, 500, 20_000])) for _ in range(2))
        n2 = draw.choice([n1, n2])  # equal arms have tables that tie
        rate = draw.choice([0.001, 0.05, 0.5, 1])
        yield *(min(n1, round(n1 * rate * draw.uniform(0, 1.3))), n1), min(n2, round(n2 * rate * draw.random())), n2


def test_intervals_are_scipys():
    for k, n in [*((k, n) for k, n, _, _ in tables(300, 1)), (3, 10**9), (5 * 10**8, 10**9), (10**9 - 3, 10**9)]:
        expected = (
            stats.beta.ppf(0.025, k, n - k + 1) if k else 0,
            stats.beta.isf(0.025, k + 1, n - k) if k < n else 1,
        )
        assert statistics.interval(k, n) == pytest.approx(expected, rel=1e-7 if n < 10**6 else 1e-4), (k, n)


@pytest.mark.parametrize(("ours", "side"), [(statistics.fisher, "two-sided"), (statistics.fisher_greater, "greater")])
def test_fisher_is_scipys(ours, side):
    for k1, n1, k2, n2 in tables(300, 2):
        expected = stats.fisher_exact([[k1, n1 - k1], [k2, n2 - k2]], alternative=side).pvalue
        assert ours(k1, n1, k2, n2) == pytest.approx(expected, rel=1e-6, abs=1e-280), (k1, n1, k2, n2)


def test_a_rare_crash():
    assert f"{statistics.fisher(18, 8000, 0, 8000):.1e}" == "7.6e-06"


def test_no_trials_say_nothing():
    assert statistics.interval(0, 0) == (0, 1)
    assert statistics.fisher(0, 0, 3, 5) == statistics.fisher(0, 0, 0, 0) == 1


def test_holm_keeps_the_order_and_never_decreases():
    assert statistics.holm([0.04, 0.01, 0.03, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.9])


@pytest.mark.parametrize("rates", [(0.075, 0), (0.3, 0.1), (0.5, 0.4)])
def test_the_trials_needed_give_about_the_promised_power(rates):
    n = statistics.trials_needed(*rates)
    first, second = (stats.binom.rvs(n, rate, size=400, random_state=seed) for seed, rate in enumerate(rates))
    found = sum(statistics.fisher(int(a), n, int(b), n) < 0.05 for a, b in zip(first, second, strict=True))
    assert 0.74 < found / 400 < 0.95


@pytest.mark.parametrize(
    ("rate", "text"), [(0, "0%"), (1, "100%"), (0.5, "50%"), (0.000461, "0.046%"), (0.9996, "99.960%"), (0.088, "8.8%")]
)
def test_rates_are_never_rounded_to_certainty(rate, text):
    assert statistics.show_rate(rate) == text
