"""What real suites do, and get away with under pytest or unittest."""

import pytest
from support import thorough


def test_pools_generated_names_and_closing_hooks(project):
    project.write({"conftest.py": """
        def pytest_unconfigure(config):
            with open(config.option.xmlpath) as file: text = file.read()
            with open(config.option.xmlpath, "w") as file: file.write(text.replace("test_pool", "test_renamed"))
    """, "test_a.py": """
        import functools, multiprocessing, os
        from concurrent.futures import ProcessPoolExecutor
        def test_dies_once():
            if not os.path.exists("died"):
                open("died", "w").close()
                os._exit(3)
        @functools.cache
        def pools(): return ProcessPoolExecutor(1), multiprocessing.Pool(1)
        def test_pool(): assert pools()[0].submit(abs, -1).result() == pools()[1].apply(abs, [1])
        for number in range(2):
            name = f"TestOp{number}_{os.urandom(6).hex()}"
            globals()[name] = type(name, (), {"test_result": lambda self: pools()[1].apply(int) or None})
    """})  # fmt: skip
    result = project.run("--leaks", "fail", "--retries", "1").expect(0)
    assert list(result.verdicts.values()) == ["passed"] * 4
    assert result.junit.find(".//testcase[@name='test_renamed']") is not None


def test_items_that_are_replaced_late_are_sharded(project):
    project.write({"conftest.py": """
        import pytest
        @pytest.hookimpl(tryfirst=True)
        def pytest_collection_finish(session):
            session.items[:] = [
                pytest.Function.from_parent(item.parent, name=f"{item.name}[{kind}]", callobj=item.obj)
                for item in session.items for kind in "xy"
            ]
    """, "test_a.py": "def test_a(): pass\ndef test_b(): pass"})  # fmt: skip
    shares = [project.run("--shard", f"{index}/2").expect(0).verdicts for index in (1, 2)]
    assert sorted(name[-4:] for share in shares for name in share) == ["a[x]", "a[y]", "b[x]", "b[y]"]


@pytest.mark.parametrize("mode", [[], thorough(["-n", "2"])], ids=str)
def test_a_case_that_runs_copies_of_itself(project, mode):
    project.write({"test_a.py": """
        import copy, unittest
        class Backends(unittest.TestCase):
            backend = ""
            def id(self): return super().id() + self.backend
            def run(self, result):
                for backend in ("(disk)", "(memory)"):
                    twin = copy.copy(self)
                    twin.backend = backend
                    unittest.TestCase.run(twin, result)
            def test_any(self): pass
            def test_on_disk(self): self.assertEqual(self.backend, "(disk)")
    """})  # fmt: skip
    result = project.run(*mode, command="unittest").expect(1)
    assert sorted(result.verdicts.values()) == ["failed", "passed", "passed", "passed"]
    assert result.verdicts["test_a.Backends.test_on_disk(memory)"] == "failed"


def test_an_option_that_the_suite_has_too_is_refused(project):
    project.write({"conftest.py": "def pytest_addoption(parser): parser.addoption('--env')", "test_a.py": """
        def test_stage(request): assert request.config.getoption("--env") == "A=staging"
    """})  # fmt: skip
    assert "--proctor-env" in project.run("--env", "A=staging").expect(4).output
    project.run("--proctor-env", "B=1", "--", "--env", "A=staging").expect(0)


@pytest.mark.needs("posix files")
def test_a_serial_retry_follows_the_first_process_and_has_no_worker_id(project):
    project.write({"conftest.py": """
        import fcntl
        guard = open("lock", "w")
        fcntl.flock(guard, fcntl.LOCK_EX | fcntl.LOCK_NB)
    """, "test_a.py": """
        def test_second_time(worker_id):
            with open("seen", "a+") as seen:
                print(worker_id, file=seen)
                seen.seek(0)
                assert seen.read().split() == ["master", "master"]
    """})  # fmt: skip
    assert "1 passed, 1 rerun" in project.run("--retries", "1", "--retry-on", "failure").expect(0).output


def test_tests_that_a_plugin_runs_after_the_loop_are_supervised(project):
    project.write({"conftest.py": """
        import pytest
        @pytest.hookimpl(wrapper=True, tryfirst=True)
        def pytest_runtestloop(session):
            held, session.items = session.items, []
            result = yield
            group = pytest.Function.from_parent(held[0].parent, name="group", callobj=lambda: None)
            group.ihook.pytest_runtest_setup(item=group)
            group.ihook.pytest_runtest_teardown(item=group, nextitem=None)
            for item in held: item.ihook.pytest_runtest_protocol(item=item, nextitem=None)
            return result
    """, "test_a.py": "import os\ndef test_a(): pass\ndef test_dies(): os.abort()\ndef test_z(): pass"})  # fmt: skip
    assert list(project.run().expect(1).verdicts.values()) == ["passed", "crashed", "passed"]


@pytest.mark.thorough
def test_a_selection_that_is_made_late_is_made_once_under_isolation(project):
    project.write({"conftest.py": "def pytest_collection_finish(session): del session.items[1:]"})
    project.write({f"test_{name}.py": "def test_x(): pass" for name in "ab"})
    assert list(project.run("--isolate", "module").expect(0).verdicts) == ["test_a.py::test_x"]
