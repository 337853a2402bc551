"""What makes runs faster must not show, or with `--fast` only as far as the manual says."""

import pytest
from support import thorough


@pytest.mark.parametrize("mode", [[], thorough(["-n", "2", "--dist", "loadfile"])], ids=str)
def test_a_test_finds_the_garbage_collector_as_under_pytest(project, mode):
    project.write({"test_a.py": """
        import gc, os, subprocess, sys, weakref
        class Node: pass
        class Journal:
            def __init__(self): self.me = self
            def __del__(self, mkdir=os.mkdir): mkdir(f"finalised-{id(self)}")
        JOURNAL, OLD = Journal(), Node()
        OLD.me = OLD
        def test_settings():
            usual = subprocess.check_output([sys.executable, "-c", "import gc; print(gc.get_threshold())"], text=True)
            assert (gc.isenabled(), f"{gc.get_threshold()}\\n") == (True, usual)
        def test_old_objects_are_listed(): assert any(each is OLD for each in gc.get_objects())
        def test_old_cycles_are_collected():
            gone = weakref.ref(globals().pop("OLD"))
            gc.collect()
            assert gone() is None
    """})  # fmt: skip
    project.run(*mode).expect(0)
    assert list(project.path.glob("finalised-*"))


@pytest.mark.needs("template")
@pytest.mark.parametrize("mode", [["--isolate", "module"], thorough(["-n", "2"])], ids=str)
def test_forks_leave_preloaded_objects_to_the_template(project, mode):
    project.write({"heavy.py": "TABLE = [[]]", "test_a.py": """
        import gc, heavy
        OWN = [[]]
        def test_a():
            listed = set(map(id, gc.get_objects()))
            assert (id(heavy.TABLE) in listed, id(OWN) in listed) == (False, True)
    """})  # fmt: skip
    project.run("--preload", "heavy", *mode, env={"PYTHONPATH": "."}).expect(0)


def test_the_suites_own_settings_of_the_collector_stay(project):
    project.write({
        "conftest.py": "import gc; gc.set_threshold(gc.get_threshold()[0] * 3, 7, 8); wanted = gc.get_threshold()",
        "test_a.py": "import gc; gc.disable()\ndef test_a(): assert (gc.isenabled(), gc.get_threshold()[1]) == (0, 7)",
        "test_b.py": "import gc\ndef test_b(): assert gc.get_threshold()[0] <= 6000",
    })  # fmt: skip
    project.run().expect(0)


@pytest.mark.thorough
def test_old_garbage_does_not_pile_up_during_collection(project):
    module = """
        import gc, weakref, conftest
        class Node: pass
        node = Node()
        node.me, node.buffer = node, b"x" * 50_000_000
        gc.collect(1)  # from now on only a full collection frees it
        conftest.NODES.append(weakref.ref(node))
        del node
        def test_most_are_freed(): assert sum(each() is not None for each in conftest.NODES) < 6
    """
    project.write({"conftest.py": "NODES = []"} | {f"test_{number}.py": module for number in range(10)})
    project.run().expect(0)


LIBRARY = """
    import os, base
    with open("imports", "a") as log: print(__name__, file=log)
    MODE = os.environ.get("MODE") or base.MODE
"""
USES_PLAIN = "import plain\ndef test_plain(): assert plain.MODE == 'live'\n"


def run_fast(project):
    """How often each library was imported by two workers."""
    project.write({"imports": ""}).run("--fast", "-n", "2", env={"PYTHONPATH": "site-packages"}).expect(0)
    return sorted(project.read("imports").split())


@pytest.mark.parametrize(
    "preparation",
    [
        "import os; os.environ['MODE'] = 'test'",
        thorough("import base; base.MODE = 'test'"),
        thorough("import sys, types; sys.modules['base'] = types.SimpleNamespace(MODE='test')"),
    ],
)
@pytest.mark.needs("template")
def test_fast_preloads_only_libraries_that_the_suite_has_not_prepared_for(project, preparation):
    project.write({"site-packages/base.py": "MODE = 'live'", "site-packages/plain.py": LIBRARY})
    project.write(
        {"site-packages/moody.py": LIBRARY, "test_a.py": f"{USES_PLAIN}import moody", "test_b.py": USES_PLAIN}
    )
    run_fast(project)
    assert run_fast(project) == ["moody", "plain"]
    project.write({"test_a.py": f"{USES_PLAIN}{preparation}\nimport moody\ndef test_it(): assert moody.MODE == 'test'"})
    run_fast(project)  # its template has imported `moody`, so the worker that finds this out is replaced
    assert run_fast(project).count("plain") == 1


def test_fast_workers_import_only_the_modules_that_they_run(project):
    body = "import time\nwith open('imports', 'a') as log: print(__name__, file=log)\ndef test_x(): time.sleep(0.1)"
    project.write({f"test_{name}.py": body for name in "abcd"})
    assert len(run_fast(project)) <= 6  # a worker that is idle at the end may import the other's last module


def test_fast_workers_begin_with_the_module_that_was_slowest_to_import(project):
    project.write({f"test_{name}.py": "def test_x(): pass" for name in "abcd"})
    project.write({"test_z.py": "import time\ntime.sleep(1)\ndef test_x(): pass"})
    project.run("--fast", "-n", "2").expect(0)
    project.run("--fast", "-n", "2", env={"PROCTOR_DEBUG": "1"}).expect(0)
    (log,) = project.path.glob(".proctor/runs/2*/debug.log")
    assert "test_z.py" in next(line for line in log.read_text().splitlines() if "CollectModule" in line)


@pytest.mark.thorough
@pytest.mark.needs("template")
def test_what_tests_change_does_not_keep_a_library_from_being_preloaded(project):
    for name in "abcd":
        project.write({"site-packages/base.py": "MODE = 'live'", f"site-packages/lib_{name}.py": LIBRARY})
        project.write({f"test_{name}.py": f"import os, lib_{name}\ndef test_x(): os.environ['SEEN_{name}'] = '1'"})
    run_fast(project)
    assert run_fast(project) == ["lib_a", "lib_b", "lib_c", "lib_d"]
    assert '"prepared":[]' in project.read(".proctor/preloadable.json")
