import contextlib
import os

import pytest
from real_cluster import RealCluster

_FOREIGN = ("PYTEST_", "PYTHONHASHSEED", "GITHUB_", "CUDA_", "COV_", "COVERAGE_", "DASK_", "OMP_", "MKL_")


def worker_environment():
    return {name: value for name, value in os.environ.items() if not name.startswith(_FOREIGN)}


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    """Two workers, for tests that do them no harm. The first has a nanny and two GPUs, the second one GPU."""
    env = worker_environment() | {"MKL_NUM_THREADS": "1", "WORKER_TOKEN": "only-the-worker-knows"}
    with contextlib.closing(RealCluster(tmp_path_factory.mktemp("cluster"), env)) as cluster:
        cluster.add_worker("--resources=GPU=2", env={"WORKER": "first"}, nanny=True)
        cluster.add_worker("--resources=GPU=1", env={"WORKER": "second"})
        yield cluster.wait_for_workers()


@pytest.fixture
def new_cluster(tmp_path):
    """Starts a scheduler of the test's own, with no workers."""
    with contextlib.ExitStack() as stack:

        def start(env=None, **options):
            cluster = RealCluster(tmp_path / "cluster", worker_environment() | (env or {}), **options)
            return stack.enter_context(contextlib.closing(cluster))

        yield start


class Trail:
    """A folder outside the project, in which its tests leave word of what they did."""

    def __init__(self, path):
        self.path = path
        self.option = f"--env=TRAIL={path}"
        path.mkdir()

    def lines(self, name="ran"):
        return (self.path / name).read_text().splitlines() if (self.path / name).exists() else []


@pytest.fixture
def trail(tmp_path, project):
    project.write(
        {
            "trail.py": """
                import os, time

                def note(text, name="ran"):
                    with open(os.path.join(os.environ["TRAIL"], name), "a") as file:
                        file.write(f"{text}\\n")

                def wait_for(name, lines=1):
                    path, limit = os.path.join(os.environ["TRAIL"], name), time.monotonic() + 100
                    while not (os.path.exists(path) and open(path).read().count("\\n") >= lines):
                        assert time.monotonic() < limit
                        time.sleep(0.02)
                """
        }
    )
    return Trail(tmp_path / "trail")
