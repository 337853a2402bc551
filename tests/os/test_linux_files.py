"""What the Linux back end makes of kernels and containers unlike this one, given their files."""

import pytest

pytestmark = pytest.mark.needs("linux tools")


@pytest.fixture
def kernel(monkeypatch):
    from proctor._os.linux import procfs

    files = {"/proc/vmstat": "nr_free_pages 1\noom_kill 99\n"}
    monkeypatch.setattr(procfs, "read", lambda path: files.get(path, "").encode())
    return files


@pytest.mark.parametrize(
    ("files", "kills"),
    [
        ({}, 99),
        ({"/proc/self/cgroup": "0::/job/step", "/sys/fs/cgroup/job/memory.events": "oom 5\noom_kill 2\n"}, 2),
        ({"/proc/self/cgroup": "4:memory:/docker/1", "/sys/fs/cgroup/memory/memory.oom_control": "oom_kill 3\n"}, 3),
    ],
)
def test_out_of_memory_kills_are_the_nearest_cgroups(kernel, files, kills):
    from proctor._os.linux import machine

    kernel.update(files)
    assert machine.oom_kills() == kills


@pytest.mark.parametrize(
    ("scope", "capabilities", "advice"),
    [("0", "0", None), ("1", "00000000a80425fb", "sysctl"), ("1", "80000", None), ("3", "80000", "reboot")],
)
def test_doctor_says_how_to_lift_yama(kernel, scope, capabilities, advice):
    from proctor._os.linux.capabilities import YAMA, facilities

    kernel.update({YAMA: scope, "/proc/self/status": f"Name:\tpython\nCapEff:\t{capabilities}\n"})
    (row,) = (each for each in facilities() if each.name == "tracing")
    assert row.available == (advice is None)
    assert (advice or "") in row.detail
