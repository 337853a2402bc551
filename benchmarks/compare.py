"""How fast `proctor compare` starts trials, and how often it sees a difference where there is none."""

import argparse
import random
import subprocess
import sys
import tempfile

from timing import medians

from proctor._diagnose.compare import Tally, judge

BARE_LOOP = "import subprocess, sys\nfor _ in range(int(sys.argv[1])): subprocess.run(['true'])"


def trial_rate(trials: int, rounds: int) -> None:
    """Both sides are whole commands, so proctor's start-up and its report count against it."""
    compare = [
        sys.executable,
        "-m",
        "proctor",
        "compare",
        f"--trials={trials // 2}",
        "--arm=a=",
        "--arm=b=",
        "--",
        "true",
    ]
    with tempfile.TemporaryDirectory() as folder:
        seconds = medians(
            {
                "proctor": lambda: subprocess.run(compare, cwd=folder, check=True, capture_output=True),
                "bare": lambda: subprocess.run([sys.executable, "-c", BARE_LOOP, str(trials)], cwd=folder, check=True),
            },
            rounds,
        )
    ours, bare = trials / seconds["proctor"], trials / seconds["bare"]
    print(f"{trials:,} trials of `true`: compare {ours:.0f}/s, subprocess.run {bare:.0f}/s, ratio {ours / bare:.2f}")


def false_alarms(comparisons: int) -> None:
    draw = random.Random(0)
    for arms, trials, rate in ((2, 20, 0.3), (2, 200, 0.05), (2, 2000, 0.5), (4, 200, 0.3)):
        alarms = 0
        for _ in range(comparisons):
            counts = [sum(draw.random() < rate for _ in range(trials)) for _ in range(arms)]
            tallies = [Tally(str(number), trials=trials, failures=count) for number, count in enumerate(counts)]
            alarms += judge(tallies).conclusion == "differs"
        print(f'{arms} equal arms, {trials:,} trials, failing {rate:.0%}: "differs" in {alarms / comparisons:.1%}')


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=4000, help="in all, for the rate")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--comparisons", type=int, default=2000, help="simulated, for each line on equal arms")
    options = parser.parse_args()
    trial_rate(options.trials, options.rounds)
    false_alarms(options.comparisons)


if __name__ == "__main__":
    main()
