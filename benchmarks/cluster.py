"""What a Dask cluster on loopback gains and costs, and what limits one of 1,000 workers."""

import argparse
import contextlib
import os
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Iterator
from pathlib import Path

import psutil

sys.path.append(str(Path(__file__).resolve().parent.parent / "tests"))
from real_cluster import RealCluster
from simulated_cluster import FakeHost, Simulation, case

from proctor._cluster.connection import EVENTS_A_SECOND

SLEEP = 0.1
MODULE = f"""
import time, pytest

@pytest.mark.parametrize("number", range(100))
def test_sleeps(number):
    time.sleep({SLEEP})
"""


def proctor(folder: Path, *args: object) -> str:
    """pytest's plugins are left out, so that the figures do not depend on what else is installed."""
    env = os.environ | {"PYTEST_ADDOPTS": "--disable-plugin-autoload"}
    argv = [sys.executable, "-m", "proctor", *map(str, args)]
    return subprocess.run(argv, cwd=folder, env=env, check=True, capture_output=True, text=True).stdout


@contextlib.contextmanager
def started(workers: int) -> Iterator[tuple[RealCluster, Path]]:
    with tempfile.TemporaryDirectory() as folder:
        (project := Path(folder, "project")).mkdir()
        with contextlib.closing(RealCluster(Path(folder, "cluster"), dict(os.environ))) as cluster:
            for _ in range(workers):
                cluster.add_worker()
            yield cluster.wait_for_workers(), project


def speed_up(workers: int, tests: int) -> None:
    """The ideal is the tests' sleep divided by the workers, so all else counts against the cluster."""
    with started(workers) as (cluster, project):
        for number in range(tests // 100):
            (project / f"test_{number}.py").write_text(MODULE, encoding="utf-8")
        began = time.perf_counter()
        proctor(project, "run", "--cluster", cluster.file)
        seconds, ideal = time.perf_counter() - began, tests * SLEEP / workers
        print(f"{tests:,} tests on {workers} workers: {seconds:.1f} s, {ideal / seconds:.0%} of the ideal speed-up")
        again = proctor(project, "run", "--cluster", cluster.file, "test_0.py::test_sleeps[0]")
        print("a second run", "sends the project again" if "sending the project" in again else "sends nothing")


def trial_rate(trials: int) -> None:
    """Two workers against two local jobs, as whole commands."""
    compare = ["compare", f"--trials={trials // 2}", "--arm=a=", "--arm=b="]
    with started(2) as (cluster, project):
        rivals = {
            "cluster": lambda: proctor(project, *compare, "--cluster", cluster.file, "--", "true"),
            "local": lambda: proctor(project, *compare, "--", "true"),
            "local, 2 jobs": lambda: proctor(project, *compare, "--jobs=2", "--", "true"),
        }
        rates = {name: trials / timeit.timeit(rival, number=1) for name, rival in rivals.items()}
    ours = rates.pop("cluster")
    peers = "; ".join(f"{name} {rate:.0f}/s, ratio {ours / rate:.2f}" for name, rate in rates.items())
    print(f"{trials:,} trials of `true`: 2 workers {ours:.0f}/s; {peers}")


def dask_costs() -> dict[str, tuple[float, float]]:
    """The CPU seconds that one event and one command cost a real scheduler and a real client."""
    from distributed import Client

    def publish(count: int, dask_worker) -> None:
        for number in range(count):  # spaced out, since events from many workers are not batched
            dask_worker.loop.call_later(number * 0.004, dask_worker.log_event, "benchmark", ("key", bytes(2000)))

    count, heard, costs = 300, [], {}
    with started(1) as (cluster, _), Client(cluster.address) as client:
        client.subscribe_topic("benchmark", heard.append)
        processes = psutil.Process(cluster.scheduler.pid), psutil.Process()

        def events() -> None:
            client.run(publish, count)
            while len(heard) < count:
                time.sleep(0.1)

        def commands() -> None:
            for _ in range(count):
                client.run(os.getpid)

        for work in (events, commands):
            before = [sum(each.cpu_times()[:2]) for each in processes]
            work()
            scheduler, own = (sum(each.cpu_times()[:2]) - used for each, used in zip(processes, before, strict=True))
            costs[work.__name__] = scheduler / count, own / count
    return costs


def many_workers(workers: int) -> None:
    """proctor's real client on made-up hosts, with Dask's measured costs added."""
    costs = dask_costs()
    for name, (scheduler, client) in costs.items():
        print(f"one of Dask's {name}: {scheduler * 1e3:.2f} ms of the scheduler, {client * 1e3:.2f} ms of the client")
    for tests, seconds, start_up in ((50_000, 10.0, 10.0), (50_000, 1.0, 10.0), (50_000, 0.1, 1.0)):
        cases, hosts = [case(each, seconds) for each in range(tests)], [FakeHost() for _ in range(workers)]
        simulation = Simulation(cases, hosts, start_up, pause=workers / EVENTS_A_SECOND)
        began = time.process_time()
        duration = simulation.run().duration
        own, counts = time.process_time() - began, simulation.counts  # the made-up hosts' time counts too
        scheduler, client = (sum(counts[name] * costs[name][side] for name in costs) for side in (0, 1))
        print(
            f"{workers:,} workers, {tests:,} tests of {seconds} s, start-up {start_up} s: {duration:.0f} s, "
            f"{tests * seconds / workers / duration:.0%} of the ideal, {counts['shares']:,} shares; "
            f"CPU: client {own + client:.0f} s, scheduler {scheduler:.0f} s"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["suite", "trials", "simulation"], help="suite, trials, simulation")
    parser.add_argument("--workers", type=int, default=8)
    parser.add_argument("--tests", type=int, default=2000)
    parser.add_argument("--trials", type=int, default=10_000)
    options = parser.parse_args()
    if "suite" in options.parts:
        speed_up(options.workers, options.tests)
    if "trials" in options.parts:
        trial_rate(options.trials)
    if "simulation" in options.parts:
        many_workers(1000)


if __name__ == "__main__":
    main()
