"""Side-by-side timing: rivals take turns, so that a noisy machine hurts each alike."""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path


def medians(rivals: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """Median wall seconds of each rival, after one round of warm-up."""
    seconds: dict[str, list[float]] = {name: [] for name in rivals}
    for number in range(rounds + 1):
        for name in list(rivals)[:: -1 if number % 2 else 1]:
            start = time.perf_counter()
            rivals[name]()
            seconds[name].append(time.perf_counter() - start)
    return {name: statistics.median(times[1:]) for name, times in seconds.items()}


def show_ratio(title: str, times: Mapping[str, float], ours: str, peer: str) -> None:
    ratio = times[ours] / times[peer]
    print(f"{title}: {ours} {times[ours]:.3g} s, {peer} {times[peer]:.3g} s, ratio {ratio:.2f}", flush=True)


def run_chosen(benchmarks: Mapping[str, Callable[[Path, int], None]], description: str, rounds: int) -> None:
    """Run those that the command line names, or else all. Each gets an empty folder and the number of rounds."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(benchmarks))
    parser.add_argument("--rounds", type=int, default=rounds)
    options = parser.parse_args()
    if unknown := set(options.names) - set(benchmarks):
        parser.error(f"no benchmark {min(unknown)}")
    for name in options.names or benchmarks:
        with tempfile.TemporaryDirectory() as folder:
            benchmarks[name](Path(folder), options.rounds)
