"""Exact statistics for counts of failures. The tests hold them against SciPy."""

import math
from collections.abc import Sequence

ALPHA = 0.05
MOST_TRIALS = 10**9  # beyond this, double precision no longer gives three good digits

_NEGLIGIBLE = 1e-300
_TIE = 1 + 1e-7  # tables that are equally likely must not be told apart by rounding
_NORMAL_975, _NORMAL_80 = 1.959964, 0.841621


def interval(k: int, n: int, alpha: float = ALPHA) -> tuple[float, float]:
    """Clopper and Pearson's two-sided interval for a rate, after `k` failures in `n` trials."""
    if not 0 <= k <= n:
        raise ValueError(f"{k} failures in {n} trials")
    low = _beta_quantile(alpha / 2, k, n - k + 1) if k else 0.0
    high = _beta_quantile(1 - alpha / 2, k + 1, n - k) if k < n else 1.0
    return low, high


def fisher(k1: int, n1: int, k2: int, n2: int) -> float:
    """Fisher's exact two-sided p-value, for k1 of n1 against k2 of n2."""
    weights = _tables(k1 + k2, n1, n2)
    seen = weights.get(k1, 0.0) * _TIE
    return min(1.0, math.fsum(each for each in weights.values() if each <= seen) / math.fsum(weights.values()))


def fisher_greater(k1: int, n1: int, k2: int, n2: int) -> float:
    """The one-sided p-value, for the claim that the first rate is the higher."""
    weights = _tables(k1 + k2, n1, n2)
    return min(1.0, math.fsum(each for k, each in weights.items() if k >= k1) / math.fsum(weights.values()))


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's adjusted p-values, in the order given."""
    adjusted, floor = [0.0] * len(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        adjusted[index] = floor = max(floor, min(1.0, (len(p_values) - rank) * p_values[index]))
    return adjusted


def trials_needed(rate1: float, rate2: float) -> int | None:
    """About how many trials an arm tell these true rates apart four times in five; None if they are equal.

    This is Fleiss's formula, whose continuity correction brings it close to Fisher's test.
    """
    if not (gap := abs(rate1 - rate2)):
        return None
    mean = (rate1 + rate2) / 2
    spread = math.sqrt(rate1 * (1 - rate1) + rate2 * (1 - rate2))
    plain = ((_NORMAL_975 * math.sqrt(2 * mean * (1 - mean)) + _NORMAL_80 * spread) / gap) ** 2
    return math.ceil(plain / 4 * (1 + math.sqrt(1 + 4 / (plain * gap))) ** 2)


def show_rate(rate: float) -> str:
    """A percentage with enough digits that a rare event is not 0%, nor a near certainty 100%."""
    if rate in (0, 1):
        return f"{rate:.0%}"
    places = max(0, 1 - math.floor(math.log10(100 * min(rate, 1 - rate))))
    return f"{rate:.{places}%}"


def show_interval(bounds: tuple[float, float]) -> str:
    return f"{show_rate(bounds[0])} to {show_rate(bounds[1])}"


def _tables(failures: int, n1: int, n2: int) -> dict[int, float]:
    """For each number of the failures that could fall in the first arm, its chance relative to the likeliest."""
    mode = (failures + 1) * (n1 + 1) // (n1 + n2 + 2)
    weights = {mode: 1.0}
    k = mode
    while k < min(failures, n1) and weights[k] > _NEGLIGIBLE:
        weights[k + 1] = weights[k] * ((n1 - k) * (failures - k) / ((k + 1) * (n2 - failures + k + 1)))
        k += 1
    k = mode
    while k > max(0, failures - n2) and weights[k] > _NEGLIGIBLE:
        weights[k - 1] = weights[k] * (k * (n2 - failures + k) / ((n1 - k + 1) * (failures - k + 1)))
        k -= 1
    return weights


def _beta_quantile(share: float, a: int, b: int) -> float:
    if a == 1:
        return -math.expm1(math.log1p(-share) / b)
    if b == 1:
        return math.pow(share, 1 / a)
    low, high = 0.0, 1.0
    while high - low > 1e-12 * high:
        middle = (low + high) / 2
        low, high = (middle, high) if _beta_cdf(middle, a, b) < share else (low, middle)
    return (low + high) / 2


def _beta_cdf(x: float, a: int, b: int) -> float:
    """The regularised incomplete beta function, from its continued fraction on whichever side converges."""
    front = math.exp(math.lgamma(a + b) - math.lgamma(a) - math.lgamma(b) + a * math.log(x) + b * math.log1p(-x))
    if x < (a + 1) / (a + b + 2):
        return front / (a * _beta_fraction(x, a, b))
    return 1 - front / (b * _beta_fraction(1 - x, b, a))


def _beta_fraction(x: float, a: int, b: int) -> float:
    """1 + d1 / (1 + d2 / (1 + ...)) by Lentz's method. With a whole `b` it ends at the term 2b."""
    value, upper, lower = 1.0, 1.0, 0.0
    for index in range(1, 2 * b):
        m, odd = divmod(index, 2)
        term = x * (-(a + m) * (a + b + m) if odd else m * (b - m)) / ((a + index - 1) * (a + index))
        lower = 1 / (1 + term * lower or _NEGLIGIBLE)
        upper = 1 + term / upper or _NEGLIGIBLE
        value *= upper * lower
        if odd and abs(upper * lower - 1) < 1e-15:
            break
    return value
