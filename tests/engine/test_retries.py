import pytest
from support import MAIN_MODES

SUITE = {
    "test_a.py": """
        import os, pytest, time
        @pytest.fixture(autouse=True)
        def first(request):
            new = not os.path.exists(request.node.name)
            with open(request.node.name, "a") as log: print(os.getpid(), file=log)
            return new
        def test_wrong_once(first): assert not first
        def test_dies_once(first): first and os.abort()
        def test_dies_always(): os.abort()
        @pytest.mark.proctor(timeout=1)
        def test_hangs_once(first): time.sleep(100 * first)
        @pytest.mark.proctor(retries=0)
        def test_exempt(): os.abort()
    """
}


@MAIN_MODES
@pytest.mark.parametrize("everything", [False, True])
def test_only_what_was_asked_for_is_retried_each_time_in_a_fresh_process(project, mode, everything):
    result = project.write(SUITE).run("--retries", "1", *["--retry-on", "crash,timeout,failure"] * everything, *mode)
    attempts = [[each["verdict"] for each in test["attempts"]] for test in result.expect(1).summary["tests"]]
    again = ["passed"] * everything
    assert attempts == [["failed", *again], ["crashed", "passed"], ["crashed"] * 2, ["timeout", *again], ["crashed"]]
    for name, own in zip(result.verdicts, attempts, strict=True):
        assert len(set(project.read(name.partition("::")[2]).split())) == len(own)
    assert f"{4 if everything else 2} rerun" in result.output


@pytest.mark.parametrize("mode", [[], ["-n", "2"]])
@pytest.mark.parametrize(("options", "status"), [(["-x"], 0), (["--fail-flaky"], 1)])
def test_a_pass_on_retry_is_green_and_flaky_unless_that_is_forbidden(project, mode, options, status):
    result = project.write(SUITE).run(
        "--retries=1", "--retry-on=crash,failure", "-k", "wrong or dies_once", *options, *mode
    )
    assert [(test["verdict"], test["flaky"]) for test in result.expect(status).summary["tests"]] == [
        ("passed", True)
    ] * 2
    assert len(result.incidents("crash")) == 1
