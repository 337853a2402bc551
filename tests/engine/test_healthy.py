"""A suite that passes under pytest must not be able to tell."""

import json
import re
import subprocess

import pytest
from support import MAIN_MODES, MODES, thorough

from proctor._os import BACKEND

EVERY_OUTCOME = {
    "test_a.py": """
        import pytest, sys, unittest, warnings
        @pytest.fixture
        def bad_start(): raise OSError
        @pytest.fixture
        def bad_end():
            yield
            raise OSError
        def test_passed(): warnings.warn(type("Worn", (UserWarning,), {})("a valve is worn"))
        def test_skipped(): pytest.skip("not today")
        @pytest.mark.xfail
        def test_xfailed(): assert False
        @pytest.mark.xfail
        def test_xpassed(): pass
        @pytest.mark.xfail(strict=True)
        def test_failed_strictly(): pass
        def test_failed_by_exit(): sys.exit(0)
        def test_failed_setup(bad_start): pass
        def test_failed_teardown(bad_end): pass
        def test_deselected(): pass
        class Parts(unittest.TestCase):
            def test_failed_part(self):
                for n in range(3):
                    with self.subTest(n=n): assert n != 1
    """,
    "test_b.py": "import pytest\npytest.skip('whole module', allow_module_level=True)",
}


def without_times(output):
    return re.sub(r" in [\d.]+s.*|0x[0-9a-f]+|^=+ |^proctor:.*", "", output, flags=re.MULTILINE).strip()


@MODES
def test_every_outcome_has_its_verdict_and_pytests_own_totals(project, mode):
    arguments = ["-k", "not deselected", "-ra"]
    result = project.write(EVERY_OUTCOME).run(*mode, *arguments).expect(1)
    assert all(name.rpartition("::")[2].split("_")[1] == verdict for name, verdict in result.verdicts.items())
    assert len(result.verdicts) == 9 and not result.incidents()
    assert without_times(project.command("pytest", *arguments).output).splitlines()[-1] in result.output
    assert "Worn: a valve is worn" in result.output and "whole module" in result.output


@pytest.mark.parametrize(
    "arguments", [[], ["-v"], ["--collect-only", "-q"], thorough(["--setup-show"]), thorough(["--fixtures"])]
)
def test_serial_output_is_pytests(project, arguments):
    project.write(EVERY_OUTCOME)
    plain, ours = project.command("pytest", *arguments), project.proctor("run", *arguments)
    assert ours.status == plain.status
    assert without_times(ours.output).startswith(without_times(plain.output))


@pytest.mark.needs("linux tools")
@pytest.mark.parametrize("launcher", [[], ["python", "-m"]])
def test_surroundings_are_those_of_pytest(project, launcher):
    project.write({"tests/test_a.py": """
        import json, os, pathlib, resource, signal, sys, threading
        def test_looks(request):
            pathlib.Path("seen.json").write_text(json.dumps({
                "env": {k: v for k, v in os.environ.items() if k not in ("_", "PYTHONHASHSEED")},
                "path": sys.path, "argv": sys.argv, "flags": repr(sys.flags), "cwd": os.getcwd(),
                "limits": [resource.getrlimit(each) for each in (resource.RLIMIT_CORE, resource.RLIMIT_NOFILE)],
                "threads": len(os.listdir("/proc/self/task")),
                "mask": sorted(signal.pthread_sigmask(signal.SIG_BLOCK, [])),
                "handlers": [repr(signal.getsignal(each)) for each in sorted(signal.valid_signals())],
                "timer": signal.getitimer(signal.ITIMER_REAL), "worker": hasattr(request.config, "workerinput"),
            }))
    """})  # fmt: skip
    project.command(*launcher, "pytest", "-q").expect(0)
    plain = json.loads(project.read("seen.json"))
    project.command(*launcher, "proctor", "run", "-q").expect(0)
    supervised = json.loads(project.read("seen.json"))
    handlers = zip(supervised.pop("handlers"), plain.pop("handlers"), strict=True)
    assert sum(own != pytests for own, pytests in handlers) == 1  # the one through which a timeout interrupts
    if BACKEND == "portable":
        del supervised["env"]["PROCTOR_TREES"], supervised["env"]["PROCTOR_PSUTIL"]
    assert supervised == plain


@pytest.mark.needs("fork")
@MAIN_MODES
def test_tests_may_patch_and_break_what_they_like(project, mode):
    project.write({"test_a.py": """
        import os, pytest, sys
        PATCHED = "os.write os.read os.open os.listdir os.kill time.time time.monotonic time.sleep json.dumps " \\
            "marshal.dumps select.poll socket.socket builtins.open"
        def refuse(*args, **kwargs): raise RuntimeError
        def test_patches(monkeypatch):
            for name in PATCHED.split(): monkeypatch.setattr(name, refuse)
            monkeypatch.setattr("os.getpid", lambda: 1)
        def test_a_fork_falls_back():
            if (pid := os.fork()) == 0: sys.exit(7)
            assert os.wait() == (pid, 7 << 8)
        def test_odd_properties(record_property):
            loop = []
            loop.append(loop)
            for value in (object(), loop, {(1, 2): b"\\xff"}, 2**200): record_property("value", value)
            os.write(1, b"\\xff\\x00")
        def test_closes_proctors_line(): os.closerange(200, 1000)
        def test_removes_its_directory(tmp_path):
            os.chdir(tmp_path)
            tmp_path.rmdir()
        def test_last(): pass
    """})  # fmt: skip
    result = project.run(*mode).expect(0)
    assert [len(test["attempts"]) for test in result.summary["tests"]] == [1] * 6 and not result.incidents()


@pytest.mark.skipif(pytest.version_tuple < (9,), reason="subtests came with pytest 9")
def test_a_worker_fails_a_test_for_its_subtest(project):
    project.write({"test_a.py": "def test_a(subtests):\n    with subtests.test(): assert False"})
    assert "FAILED test_a.py::test_a - contains 1 failed subtest" in project.run("-n", "1").expect(1).output


@MAIN_MODES
def test_ids_may_hold_anything(project, mode):
    option = "disable_test_id_escaping_and_forfeit_all_rights_to_community_support"
    project.write({"pytest.ini": f"[pytest]\n{option} = true", "test_a.py": r"""
        import pytest
        @pytest.mark.parametrize("n", range(5), ids=["a\nb", "a\0b", "a\udcffb", "<&>::] [", "x" * 200_000])
        def test_id(n): pass
    """})  # fmt: skip
    result = project.run("-p", "no:cacheprovider", *mode).expect(0)
    assert list(result.verdicts.values()) == ["passed"] * 5 and "test_a.py::test_id[a\0b]" in result.verdicts


@pytest.mark.needs("sh")
def test_input_and_raw_bytes_pass_through(project):
    project.write({"in": "first\n", "test_a.py": r"""
        import os
        def test_streams():
            assert input() == "first"
            os.write(1, b"<\xff\x00\r\n>")
    """})  # fmt: skip
    project.command("sh", "-c", "proctor run -s <in >out").expect(0)
    assert b"<\xff\x00\r\n>" in (project.path / "out").read_bytes()


@MAIN_MODES
@pytest.mark.parametrize(
    ("text", "arguments", "status"),
    [
        ("", [], 5),
        ("import pytest\npytest.importorskip('absent')", [], 10),
        ("import absent", [], 2),
        ("def test_a(): pass", ["test_a.py::absent"], 4),
        ("import pytest\ndef test_a(): pytest.exit('enough', 0)\ndef test_b(): pass", [], 10),
        ("import pytest\ndef test_a(): pytest.exit('unplugged', 7)", [], 7),
        ("def test_a(): raise KeyboardInterrupt", [], 2),
    ],
    ids=["nothing", "skipped", "unimportable", "not-found", "exit-0", "exit-7", "interrupt"],
)
def test_exit_statuses(project, mode, text, arguments, status):
    result = project.write({"test_a.py": text}).run(*mode, *arguments).expect(status)
    assert not result.incidents("crash")


@MAIN_MODES
def test_a_hook_that_raises_is_an_internal_error(project, mode):
    project.write({"conftest.py": "def pytest_runtest_protocol(): raise LookupError('no rig')"})
    result = project.write({"test_a.py": "def test_a(): pass"}).run(*mode).expect(3)
    assert "INTERNALERROR> LookupError: no rig" in result.output


@pytest.mark.parametrize(
    "conftest",
    [
        "import os\ndef pytest_unconfigure(): os._exit(0)",
        "import os, pytest\n@pytest.hookimpl(trylast=True)\ndef pytest_sessionfinish(exitstatus): os._exit(exitstatus)",
        "from gevent import monkey\nmonkey.patch_all()",
        "def pytest_runtest_makereport(item): item._nodeid = 'dressed up'",
        """
        from _pytest.runner import runtestprotocol
        def pytest_runtestloop(session):
            for item in session.items: runtestprotocol(item)
            return True
        """,
    ],
    ids=["leaves-early", "leaves-earlier", "gevent", "renames", "own-loop"],
)
def test_unusual_conftests_stay_green(project, conftest):
    result = project.write({"conftest.py": conftest, "test_a.py": "def test_a(): pass\ndef test_b(): pass"}).run()
    assert list(result.expect(0).verdicts.values()) == ["passed", "passed"]


def test_a_plugin_that_runs_nothing_is_no_evidence(project):
    project.write({"test_a.py": "def test_a(): pass"})
    for hook in ("pytest_runtest_protocol(): return True", "pytest_cmdline_main(): return 0"):
        project.write({"conftest.py": f"def {hook}"}).run().expect(10)


@MAIN_MODES
def test_a_junit_file_named_in_addopts_survives_a_crash_with_its_properties(project, mode):
    project.write({"pytest.ini": "[pytest]\naddopts = --junitxml=own.xml", "test_a.py": """
        import os
        def test_a(record_testsuite_property): record_testsuite_property("rig", "seven")
        def test_dies(): os.abort()
    """})  # fmt: skip
    project.proctor("run", *mode).expect(1)
    assert 'name="rig" value="seven"' in project.read("own.xml") and "SIGABRT" in project.read("own.xml")


@pytest.mark.needs("sh")
def test_an_interpreter_without_proctor_or_xdist(project, tmp_path):
    subprocess.run([project.scripts / "python", "-m", "venv", "--without-pip", tmp_path / "vendor"], check=True)
    (site,) = tmp_path.glob("vendor/lib/*/site-packages")
    wrapper = f'#!/bin/sh\necho banner\n{tmp_path}/vendor/bin/python "$@"\nexit $?'
    project.write({"wrapper": wrapper, "test_a.py": """
        import importlib.util, os, pytest
        @pytest.mark.xdist_group("one")
        def test_bare(worker_id):
            assert worker_id == os.environ.get("PYTEST_XDIST_WORKER", "master")
            assert not importlib.util.find_spec("proctor") and not importlib.util.find_spec("xdist")
        @pytest.mark.proctor(timeout=60)
        def test_dies(): os.abort()
    """})  # fmt: skip
    assert "No module named" in project.run("--python", "./wrapper").expect(4).output
    ours = next(project.scripts.parent.glob("lib/*/site-packages"))
    for name in [
        "pytest",
        "_pytest",
        "py.py",
        "pluggy",
        "iniconfig",
        "packaging",
        "pygments",
        "exceptiongroup",
        "tomli",
        "typing_extensions.py",
    ]:
        if (ours / name).exists():
            (site / name).symlink_to(ours / name)
    for mode in ([], ["-n", "2"], ["--isolate", "test"], ["--", "-n", "2", "--dist", "loadgroup"]):
        result = project.run("--python", "./wrapper", "--strict-markers", *mode).expect(1)
        assert list(result.verdicts.values()) == ["passed", "crashed"]
        assert result.incidents()[0]["signal"] == "SIGABRT"
