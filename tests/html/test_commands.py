"""The pages that the real commands write, from real runs."""

import shlex

import pytest

SUITE = """
    import os, signal, subprocess, sys, time
    from pathlib import Path
    import pytest
    from proctor.testing import run_process

    def test_leak():
        subprocess.Popen(["sleep", "100"])

    @pytest.mark.proctor(timeout=2)
    def test_hang():
        subprocess.run(["sleep", "99"])

    def test_crash_once():
        if not Path("crashed").exists():
            Path("crashed").touch()
            os.kill(os.getpid(), signal.SIGSEGV)

    def test_child():
        run_process([sys.executable, "-c", "pass"])
        print("<b>said this</b>")
        assert 1 + 1 == 3
"""


def written(project, *args):
    project.proctor(*args, "--html", "page.html").expect(0)
    return (project.path / "page.html").read_bytes()


@pytest.mark.needs("sh")
def test_report_shows_a_hang_a_crash_a_leak_and_a_retry(project, tab):
    project.write({"test_a.py": SUITE}).run("-n", "2", "--retries", "1").expect(1)
    page = written(project, "report")
    assert sorted(tab.open(page).texts(".incident .badge")) == sorted(["◆crash", "◔timeout", "≈leak"])
    assert {"≈leak", "▸child process", "↻flaky"} < set(tab.texts(".legend .badge"))

    def pane(name):
        return tab.open(page, f"#test=test_a.py::{name}").details(f"test_a.py::{name}")

    assert "Attempt 2" in pane("test_crash_once")
    assert "<b>said this</b>" in pane("test_child")
    assert "sleep 100" in pane("test_leak")
    pane("test_hang")
    assert "sleep 99" in tab.texts(".tree ul code")
    assert "test_hang" in tab.text(".tree pre")


def test_merged_shards_have_their_own_lanes(project, tab):
    project.write({"test_a.py": "def test_a(): pass", "test_b.py": "def test_b(): pass"})
    for shard in "12":
        project.proctor("run", "--shard", f"{shard}/2", "--json", f"{shard}.json").expect(0)
    project.proctor("merge", "1.json", "2.json", "--json", "all.json").expect(0)
    tab.open(written(project, "report", "all.json"))
    assert sorted(tab.texts("#tests td.by-lane")) == ["shard1/main", "shard2/main"]


def test_compare_and_history_draw_intervals(project, tab):
    project.write({"test_a.py": "def test_a(): assert False"}).run().expect(1)
    assert (
        len(tab.open(written(project, "compare", "--counts", "a=9/10", "--counts", "b=0/10")).texts(".interval")) == 2
    )
    assert tab.open(written(project, "history", "show")).texts(".strip li") == ["✕"]
    assert tab.texts(".interval")


@pytest.mark.parametrize(
    "arguments",
    [
        "--counts 'a b=9/10' --counts c=0/10",
        "--trials 2 --jobs 2 --timeout 1m --arm a= --arm 'b=--env X=1' -- sh -c 'test -z  \"$X\"'",
    ],
)
def test_the_heading_of_compare_is_the_command_that_made_it(project, tab, arguments):
    project.proctor("compare", "--html", "page.html", *shlex.split(arguments)).expect(0)
    heading = tab.open((project.path / "page.html").read_bytes()).text(".command")
    assert shlex.split(heading) == ["proctor", "compare", *shlex.split(arguments)]
