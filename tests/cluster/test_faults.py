"""Workers that die, freeze or are cut off, and clusters that are not as they should be."""

import json
import shutil
import signal
import socket
import subprocess
import sys
import sysconfig
import time
import uuid
from pathlib import Path

import pytest
from support import thorough, wait_for

pytestmark = pytest.mark.needs("signals")

# On the worker called "victim", the first test fails and the second waits for what is to befall that worker.
SUITE = """
    import os, subprocess, time, pytest, trail

    ran_here = []

    @pytest.mark.parametrize("number", range(24))
    def test_a(number):
        trail.note(number)
        ran_here.append(number)
        if os.environ["WORKER"] != "victim":
            trail.wait_for("waiting")
            return
        assert len(ran_here) > 1
        trail.note(subprocess.Popen(["sleep", "200"], start_new_session=True).pid, "child")
        trail.note(number, "waiting")
        time.sleep(200)
    """


def lose_a_worker(project, cluster, trail, harm, **options):
    """Run the suite, do the harm, and check all that must hold after any loss."""

    def during(process):
        wait_for(lambda: trail.lines("waiting"))
        wait_for(lambda: "proctor: failed: " in process.log.read_text())
        journal = next(project.path.glob(".proctor/runs/*/journal.jsonl"))
        wait_for(lambda: f'"Began","test":{trail.lines("waiting")[0]},' in journal.read_text())
        harm()

    result = project.write({"test_a.py": SUITE}).run("--cluster", cluster.file, trail.option, during=during, **options)
    waiting = int(trail.lines("waiting")[0])
    assert sorted(map(int, trail.lines())) == sorted([*range(24), waiting]), result.output
    assert (result.summary["counts"]["passed"], result.summary["counts"]["failed"]) == (23, 1)
    assert [each["verdict"] for each in result.summary["tests"][waiting]["attempts"]] == ["not_run", "passed"]
    [incident] = result.expect(1).incidents()
    assert "was lost" in incident["detail"]
    wait_for(lambda: not Path("/proc", trail.lines("child")[0]).exists())
    wait_for(lambda: not cluster.supervised())
    return result


@pytest.mark.parametrize("name", ["SIGKILL", thorough("SIGTERM"), thorough("SIGSTOP")])
def test_a_lost_worker_keeps_its_verdicts_and_its_other_tests_run_elsewhere(project, new_cluster, trail, name):
    number, cluster = signal.Signals[name], new_cluster()
    victim = cluster.add_worker(env={"WORKER": "victim"})
    cluster.add_worker(env={"WORKER": "survivor"})
    lose_a_worker(project, cluster.wait_for_workers(), trail, lambda: victim.send_signal(number))


@pytest.mark.thorough
def test_the_trials_of_a_lost_worker_run_elsewhere(project, new_cluster, trail):
    cluster = new_cluster()
    victim = cluster.add_worker(env={"WORKER": "victim"})
    cluster.add_worker(env={"WORKER": "survivor"})
    script = 'cd "$TRAIL"; test $WORKER = survivor || { echo >ran; sleep 200; }; until test -e ran; do sleep .1; done'
    args = ["--cluster", cluster.wait_for_workers().file, trail.option, "--trials=20", "--arm=a=", "--arm=b="]
    process = project.start("proctor", "compare", *args, "--json=out.json", "--", "sh", "-c", script)
    wait_for(trail.lines)
    victim.kill()
    project.finish(process).expect(0)
    result = json.loads(project.read("out.json"))
    assert [(arm["trials"], arm["failures"]) for arm in result["arms"]] == [(20, 0), (20, 0)]
    assert "was lost" in result["not_established"][-1]
    wait_for(lambda: not cluster.supervised())


@pytest.fixture
def namespaces():
    """Three network namespaces of this test's own: the client's and the scheduler's, and one for each worker."""
    names = [f"proctor-{uuid.uuid4().hex[:8]}" for _ in range(3)]
    if not shutil.which("ip") or subprocess.run(["ip", "netns", "add", names[0]], capture_output=True).returncode:
        pytest.skip("needs `ip` and the right to make network namespaces")

    def ip(name, command):
        subprocess.run(["ip", "-n", name, *command.split()], check=True)

    try:
        for command in (
            "link set lo up",
            "link add hub type bridge",
            "addr add 10.9.0.1/24 dev hub",
            "link set hub up",
        ):
            ip(names[0], command)
        for number, name in enumerate(names[1:], 2):
            subprocess.run(["ip", "netns", "add", name], check=True)
            ip(names[0], f"link add port{number} type veth peer name line netns {name}")
            ip(names[0], f"link set port{number} master hub up")
            for command in ("link set lo up", f"addr add 10.9.0.{number}/24 dev line", "link set line up"):
                ip(name, command)
        yield [["ip", "netns", "exec", name] for name in names]
    finally:
        for name in names:
            subprocess.run(["ip", "netns", "delete", name], capture_output=True)


@pytest.mark.thorough
def test_a_cut_link_between_hosts_that_share_no_project_folder(project, namespaces, new_cluster, trail, monkeypatch):
    hub, *others = namespaces
    cluster = new_cluster({"DASK_DISTRIBUTED__COMM__TIMEOUTS__TCP": "12s"}, host="10.9.0.1", prefix=hub)
    scratch = cluster.folder / "dask-scratch-space"
    scratch.mkdir()
    # `ip netns exec` also gives each its own mounts, in which the project is hidden and the scratch space is private.
    hide = ["sh", "-c", f'mount -t tmpfs none "{project.path}" && mount -t tmpfs none "{scratch}" && exec "$@"', "sh"]
    for number, (inside, name) in enumerate(zip(others, ("victim", "survivor"), strict=True), 2):
        cluster.add_worker(env={"WORKER": name}, host=f"10.9.0.{number}", prefix=[*inside, *hide])
    start = project.start
    monkeypatch.setattr(project, "start", lambda *argv, **options: start(*hub, *argv, **options))

    def cut():
        subprocess.run([*hub, "ip", "link", "set", "port2", "nomaster"], check=True)

    result = lose_a_worker(project, cluster.wait_for_workers(), trail, cut)
    assert result.output.count("sending the project") == 2


@pytest.mark.thorough
def test_a_test_that_kills_each_worker_is_crashed_after_the_third(project, new_cluster, trail):
    cluster = new_cluster()
    cluster.add_worker(nanny=True)
    project.write(
        {
            "test_a.py": """
                import time, psutil, trail

                def test_before(): pass

                def test_kills():
                    trail.note("kills")
                    time.sleep(1)
                    next(each for each in psutil.Process().parents() if "spawn_main" in str(each.cmdline())).kill()
                    time.sleep(100)

                def test_after(): pass
                """
        }
    )
    result = project.run("--cluster", cluster.wait_for_workers().file, trail.option).expect(1)
    assert list(result.verdicts.values()) == ["passed", "crashed", "passed"]
    assert len(trail.lines()) == len(result.incidents("crash")) == 3


@pytest.mark.thorough
@pytest.mark.parametrize("victim", ["worker", "scheduler"])
def test_a_run_that_loses_its_whole_cluster_ends_red(project, new_cluster, trail, victim):
    cluster = new_cluster()
    processes = {"worker": cluster.add_worker(), "scheduler": cluster.scheduler}
    project.write({"test_a.py": "import time, trail\ndef test_a():\n    trail.note(1)\n    time.sleep(200)"})

    def during(process):
        wait_for(trail.lines)
        processes[victim].kill()

    result = project.run("--cluster", cluster.wait_for_workers().file, trail.option, during=during).expect(1)
    assert "no worker of the cluster is left" in result.summary["reason"]
    wait_for(lambda: not cluster.supervised())


def refusal(project, *args, **options):
    """The one line of a run that cannot start."""
    started = time.monotonic()
    result = project.write({"test_a.py": "def test_a(): pass"}).run(*args, **options).expect(4)
    assert time.monotonic() - started < 30
    [line] = result.output.splitlines()
    return line


@pytest.mark.thorough
@pytest.mark.parametrize("listens", [False, True])
def test_a_scheduler_that_is_not_there(project, listens):
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        if listens:
            port.listen()
        address = f"127.0.0.1:{port.getsockname()[1]}"
        assert f"no Dask scheduler answers at {address}" in refusal(project, "--cluster", address)


@pytest.mark.thorough
def test_workers_that_stay_busy_are_not_waited_for_without_end(project, new_cluster):
    from distributed import Client

    cluster = new_cluster()
    cluster.add_worker()
    project.write({"test_a.py": "def test_a(): pass"})
    with Client(cluster.wait_for_workers().address) as client:
        busy = client.submit(time.sleep, 200)
        wait_for(lambda: any(client.processing().values()))
        result = project.run("--cluster", cluster.file, "--startup-timeout=2").expect(1)
        assert not busy.done()
    assert "was free within 2s" in result.summary["reason"]


@pytest.mark.thorough
def test_a_scheduler_without_workers(project, new_cluster):
    assert "has no workers" in refusal(project, "--cluster", new_cluster().file)


def test_without_dask_the_extra_is_named_and_nothing_else_needs_it(project, tmp_path):
    for name in ("dask", "distributed"):
        (tmp_path / f"{name}.py").write_text("raise ImportError('not installed')")
    env = {"PYTHONPATH": str(tmp_path)}
    assert "pip install 'pytest-proctor[cluster]'" in refusal(project, "--cluster", "127.0.0.1:0", env=env)
    project.run(env=env).expect(0)


def packages_but(folder, unwanted):
    """The command that starts this Python with all its packages but some."""
    folder.mkdir()
    for path in Path(sysconfig.get_path("purelib")).iterdir():
        if unwanted not in path.name:
            (folder / path.name).symlink_to(path)
    python = folder / "python"
    python.write_text(f'#!/bin/sh\nPYTHONPATH="{folder}" exec "{sys.executable}" -S "$@"\n')
    python.chmod(0o755)
    return python


@pytest.mark.thorough
def test_a_worker_without_proctor(project, new_cluster, tmp_path):
    cluster = new_cluster()
    cluster.add_worker(python=packages_but(tmp_path / "packages", "proctor"))
    assert "install pytest-proctor[cluster]" in refusal(project, "--cluster", cluster.wait_for_workers().file)


@pytest.mark.thorough
def test_a_worker_with_other_packages_is_named_before_any_test_runs(project, new_cluster, tmp_path):
    (tmp_path / "more" / "left_pad-1.0.dist-info").mkdir(parents=True)
    cluster = new_cluster()
    cluster.add_worker(env={"PYTHONPATH": str(tmp_path / "more")})
    project.write({"test_a.py": "def test_a(): assert False"})
    result = project.run("--cluster", cluster.wait_for_workers().file).expect(1)
    assert result.output.index("differs from this machine: left-pad 1.0 (here missing)") < result.output.index("failed")
    assert "left-pad" in result.summary["notes"][0]


@pytest.mark.thorough
@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_dasks_own_tls_settings_are_used(project, new_cluster, tmp_path):
    pem = tmp_path / "cluster.pem"
    request = "req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=test"
    subprocess.run(["openssl", *request.split(), "-keyout", pem, "-out", pem], check=True, capture_output=True)
    names = ("CA_FILE", "CLIENT__CERT", "SCHEDULER__CERT", "WORKER__CERT")
    env = {f"DASK_DISTRIBUTED__COMM__TLS__{name}": str(pem) for name in names}
    cluster = new_cluster(env | {"DASK_DISTRIBUTED__COMM__DEFAULT_SCHEME": "tls"}, options=["--protocol=tls"])
    cluster.add_worker()
    assert cluster.wait_for_workers().address.startswith("tls://")
    assert "TLS" in refusal(project, "--cluster", cluster.file)
    project.run("--cluster", cluster.file, env=env).expect(0)
