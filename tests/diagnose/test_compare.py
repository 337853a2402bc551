import json
import os
import random
import signal

import pytest
from scipy import stats
from support import wait_for

from proctor._diagnose.compare import Tally, judge, telling_line


def counted(*counts):
    return judge([Tally(f"arm{number}", trials=n, failures=k) for number, (k, n) in enumerate(counts)])


def compare(project, *args):
    result = project.proctor("compare", "--json", "out.json", *args).expect(0)
    assert not project.survivors()
    found = json.loads(project.read("out.json"))
    return result.output, found, {arm["name"]: arm for arm in found["arms"]}


@pytest.mark.parametrize(("arms", "trials", "rate"), [(2, 20, 0.3), (2, 200, 0.05), (4, 100, 0.5)])
def test_equal_arms_differ_at_most_one_time_in_twenty(arms, trials, rate):
    draw = random.Random(trials)

    def arm():
        return sum(draw.random() < rate for _ in range(trials)), trials

    conclusions = [counted(*(arm() for _ in range(arms))).conclusion for _ in range(300)]
    assert conclusions.count("differs") <= 15


def test_further_arms_are_held_against_the_first_with_holms_correction():
    near, far = (stats.fisher_exact([[10, 30], [k, 40 - k]]).pvalue for k in (2, 8))
    found = counted((10, 40), (8, 40), (2, 40))
    assert near < 0.05 < 2 * near
    assert [arm.p_value for arm in found.arms] == [None, pytest.approx(far), pytest.approx(2 * near)]
    assert (found.conclusion, found.p_value) == ("inconclusive", pytest.approx(2 * near))


@pytest.mark.parametrize(
    ("counts", "said"),
    [
        ([(18, 8000), (0, 8000)], "may be as high as 0.046%"),
        ([(3, 40), (0, 40)], "about 120 trials an arm"),
        ([(0, 50), (0, 50)], "Telling a rate of 2.0% from one of 0%"),
        ([(9, 9), (9, 9)], "may be as low as 66%"),
        ([(0, 0), (1, 1)], "had no trial"),
    ],
)
def test_what_is_not_established(counts, said):
    assert said in " ".join(counted(*counts).not_established)


@pytest.mark.parametrize(
    ("output", "line"),
    [
        ('Traceback:\n  File "error.py", line 1\nKeyError: 3\nbye\n', "KeyError: 3"),
        ("FAILED a.py::test_b - assert 0\n==== 1 failed in 0.1s ====\n", "FAILED a.py::test_b - assert 0"),
        ("one\ntwo\n\n", "two"),
        ("", ""),
    ],
)
def test_the_telling_line(output, line):
    assert telling_line(output) == line


@pytest.mark.needs("sh")
def test_failures_are_grouped_by_signal_status_and_shape(project):
    script = """
        #!/bin/sh
        [ "$MODE" = bad ] || exit 0
        echo x >> count
        case $(wc -l < count) in
          1|2) echo "error: port $$ is [bold]taken" >&2; exit 3;;
          3) echo "error: disk full, key $API_KEY"; exit 3;;
          4) kill -SEGV $$;;
          5) exec sleep 60;;
        esac
        """
    arms = ["--arm", "good=", "--arm", "bad=--env MODE=bad --env API_KEY=plum-quince-7 --timeout 2"]
    output, found, arms = compare(project.write({"try": script}), "--trials", "6", *arms, "--", "./try")
    assert arms["bad"]["outcomes"] == {"exit 3": 3, "SIGSEGV": 1, "timeout": 1}
    assert [(group["count"], group["shape"]) for group in arms["bad"]["groups"][:2]] == [
        (2, "error: port N is [bold]taken"),
        (1, "error: disk full, key ***"),
    ]
    assert (arms["good"]["failures"], found["conclusion"]) == (0, "differs")
    assert "[bold]taken" in output
    assert "plum-quince" not in output + project.read("out.json")


@pytest.mark.needs("linux tools", "affinity")
def test_each_trial_gets_its_arms_conditions(project):
    project.write(
        {"try": '#!/bin/sh\necho "$ARM $(nproc) $(ls -d "cache-$ARM" 2>/dev/null)" >> seen; mkdir -p "cache-$ARM"\n'}
    )
    arms = ["--arm", "cold=--env ARM=cold --wipe cache-cold --cpus 1", "--arm", "warm=--env ARM=warm"]
    compare(project, "--trials", "3", *arms, "--html", "out.html", "--", "./try")
    seen, cpus = project.read("seen").splitlines(), len(os.sched_getaffinity(0))
    assert sorted(seen) == [*["cold 1 "] * 3, f"warm {cpus} ", *[f"warm {cpus} cache-warm"] * 2]
    assert all(seen[turn][:4] != seen[turn + 1][:4] for turn in (0, 2, 4))
    assert "cold" in project.read("out.html")


@pytest.mark.needs("sh")
def test_ctrl_c_reports_what_there_is(project):
    project.write(
        {"try": '#!/bin/sh\necho x >> count; [ "$(wc -l < count)" -le 4 ] && exit 1; touch waiting; sleep 60\n'}
    )
    arms = ["--arm", "a=", "--arm", "b="]
    process = project.start("proctor", "compare", "--trials", "50", *arms, "--json", "out.json", "--", "./try")
    project.wait_for("waiting")
    os.killpg(process.pid, signal.SIGINT)
    assert "Interrupted after 4 of 100" in project.finish(process).expect(0).output
    assert [(arm["failures"], arm["trials"]) for arm in json.loads(project.read("out.json"))["arms"]] == [(2, 2)] * 2
    wait_for(lambda: not project.survivors())


@pytest.mark.needs("sh")
@pytest.mark.parametrize(
    ("args", "said"),
    [
        ("--counts a=1/5", "two arms"),
        ("--counts a=5/3 --counts b=0/3", "more failures than trials"),
        ("--counts a=0/0 --counts b=0/3", "from 1"),
        ("--counts a=-1/3 --counts b=0/3", "not K/N"),
        ("--counts a=1/3 --counts a=0/3", "two arms are named"),
        ("--counts a=1/3 --counts b=0/3 -- touch ran", "made elsewhere"),
        ("--trials 0 --arm a= --arm b= -- touch ran", "--trials"),
        ("--arm a= --arm b= -- touch ran", "--trials"),
        ("--trials 2 --arm a= --arm b=", "command"),
        ("--trials 2 --arm a= --arm b= -- no-such-command", "no such command"),
        ("--trials 2 --arm a= --arm b=--cpus=9999 -- touch ran", "--arm b: --cpus 9999"),
        ("--trials 2 --arm a= --arm b=--lod=2 -- touch ran", "--load"),
        ("--trials 2 --arm a= --arm b=' -- touch ran", "quotation"),
        ("--trials 2 --arm a= --arm b=--repeat=2 -- touch ran", "no meaning"),
        ("--trials 2 --arm a= --arm b=--wipe=. -- touch ran", "refused"),
        ("--trials 2 --arm a= --arm b= --json . -- touch ran", "directory"),
    ],
)
def test_bad_input(project, args, said):
    [line] = project.proctor("compare", *args.split()).expect(4).output.splitlines()
    assert said in line
    assert not (project.path / "ran").exists()


@pytest.mark.needs("sh")
def test_secrets_in_the_command_and_the_arms_are_masked(project):
    arms = ["--arm", "a=--env API_TOKEN=fake-one", "--arm", "b=", "--env", "DB_PASSWORD=fake-two"]
    command = ["sh", "-c", 'echo "$@" $API_TOKEN $DB_PASSWORD; exit 1', "sh", "--password", "fake-three"]
    result = project.proctor("compare", "--trials", "1", "--json", "out.json", *arms, "--", *command).expect(0)
    assert "fake" not in result.output + project.read("out.json")


@pytest.mark.needs("sh")
def test_leaks_are_judged_as_by_exec(project):
    arms = {"report": "", "fail": "--leaks fail", "allowed": "--leaks fail --allow-leak sleep"}
    words = [word for name, options in arms.items() for word in ("--arm", f"{name}={options}")]
    command = "--", "sh", "-c", "sleep 60 & sleep 0.2"
    project.proctor("compare", "--trials", "1", "--json", "out.json", *words, *command).expect(0)
    outcomes = {arm["name"]: arm["outcomes"] for arm in json.loads(project.read("out.json"))["arms"]}
    assert outcomes == {"report": {}, "fail": {"leak": 1}, "allowed": {}}
    assert not project.survivors()
