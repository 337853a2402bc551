import pytest
from support import thorough

ALONE = """
    import builtins, os, pytest
    vars(builtins).setdefault("imported", []).append(__file__)
    @pytest.mark.parametrize("n", range(2))
    def test_n(n):
        assert builtins.imported == [__file__]
        assert not os.path.exists(f"break-{__name__}-{n}")
"""


def pids(result):
    return [test["attempts"][-1]["pid"] for test in result.summary["tests"]]


@pytest.mark.parametrize(
    ("options", "processes"),
    [
        (["module"], 3),
        (["module", "--no-fork"], 3),
        thorough(["module", "-n", "2"], 3),
        thorough(["test"], 6),
        (["test", "-n", "2"], 6),
    ],
)
def test_each_unit_has_a_process_that_imported_no_other_module(project, options, processes):
    project.write({"test_a.py": ALONE, "one/test_same.py": ALONE, "two/test_same.py": ALONE, "test_empty.py": ""})
    result = project.run("--isolate", *options).expect(0)
    assert len(result.verdicts) == 6 and len(set(pids(result))) == processes and "6 passed" in result.output


def test_the_mark_isolates_one_test_of_a_serial_run(project):
    project.write({"test_a.py": """
        import pytest
        touched = []
        def test_first(): touched.append(1)
        @pytest.mark.proctor(isolate=True)
        def test_fresh():
            assert not touched
            touched.append(2)
        def test_last(): assert touched == [1]
    """})  # fmt: skip
    assert "3 passed" in project.run().expect(0).output


def test_a_fork_is_a_whole_session(project):
    project.write({"conftest.py": """
        import atexit, os, tempfile
        SCRATCH = tempfile.TemporaryDirectory(dir=os.getcwd())
        atexit.register(lambda: open(f"exit-{os.getpid()}", "x").close())
    """} | {f"test_{name}.py": """
        import conftest, os
        def test_fresh(): os.mkdir(os.path.join(conftest.SCRATCH.name, "used"))
    """ for name in "ab"})  # fmt: skip
    result = project.run("--isolate", "module", "-W", "error::pytest.PytestWarning").expect(0)
    assert all((project.path / f"exit-{pid}").exists() for pid in pids(result))


def test_what_needs_the_whole_suite_is_decided_once_even_for_modules_that_clash(project):
    project.write({"test_a.py": ALONE, "test_b.py": ALONE, "one/test_same.py": ALONE, "two/test_same.py": ALONE})
    project.write({"break-test_b-1": ""}).run("--isolate", "module").expect(1)
    (project.path / "break-test_b-1").unlink()
    assert project.run("--isolate", "module", "--lf").expect(0).verdicts == {"test_b.py::test_n[1]": "passed"}
    shares = [project.run("--isolate", "module", "--shard", f"{k}/2").expect(0).verdicts for k in (1, 2)]
    assert [len(share) for share in shares] == [4, 4] and len(shares[0] | shares[1]) == 8


def test_a_conftest_that_selects_by_position_sees_the_whole_suite(project):
    project.write({f"test_{name}.py": ALONE for name in "abc"})
    project.write({"conftest.py": "def pytest_collection_modifyitems(items): items[:] = items[::-3]"})
    assert list(project.run("--isolate", "module").expect(0).verdicts) == [
        "test_c.py::test_n[1]",
        "test_b.py::test_n[0]",
    ]


@pytest.mark.thorough
def test_arguments_keep_their_meaning(project):
    project.write({"pkg/__init__.py": "", "pkg/test_a.py": ALONE, "pkg/test_b.py": ALONE, "pkg/test_c.py": ALONE})
    project.write({"pytest.ini": "", "pkg/lib.py": '"""\n>>> 1\n1\n"""\ndef test_not_a_test(): assert False'})
    for arguments in (
        ["pkg/test_b.py::test_n[1]", "pkg/test_a.py"],
        ["--doctest-modules", "--ignore", "pkg/test_a.py", "--deselect", "pkg/test_b.py::test_n[0]"],
        ["--pyargs", "pkg.test_a::test_n", "pkg.test_c", "-o", "pythonpath=."],
    ):
        listed = project.run("--collect-only", *arguments).expect(0).verdicts
        assert list(project.run("--isolate", "module", *arguments).expect(0).verdicts) == list(listed)


@pytest.mark.needs("template")
@pytest.mark.parametrize(
    ("module", "options", "inherited"),
    [
        ("", [], True),
        thorough("", ["--no-fork"], False),
        ("import threading, time; threading.Thread(target=time.sleep, args=[100], daemon=True).start()", [], False),
        ("import socket; line = socket.socketpair()", [], False),
    ],
)
def test_a_preloaded_module_is_inherited_only_where_that_is_safe(project, module, options, inherited):
    project.write({"conftest.py": "", "heavy.py": f"import os; PID = os.getpid()\n{module}"})
    project.write({"test_a.py": f"import heavy, os\ndef test_a(): assert (heavy.PID != os.getpid()) is {inherited}"})
    result = project.run("--isolate", "module", "--preload", "heavy", *options).expect(0)
    assert ("instead of forked" in result.output) == bool(module)


def test_a_preload_that_fails_is_a_usage_error(project):
    result = project.write({"test_a.py": ALONE}).run("--isolate", "module", "--preload", "absent").expect(4)
    assert "--preload absent: ModuleNotFoundError" in result.output and "Traceback" not in result.output
