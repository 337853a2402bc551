import os
import signal
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path

import pytest
from support import PATIENCE, wait_for

from proctor.testing import CrashWarning, Service, ServiceError, ready, wait_until

TREE = """
    sleep 100 & echo $! >> starts
    (env -i /usr/bin/setsid /bin/sh -c 'trap "" TERM; echo $$ >> starts; echo daemon up; exec /bin/sleep 100' &)
    exec sleep 100
"""


def answering_pid(service):
    connection = HTTPConnection("127.0.0.1", service.port, timeout=PATIENCE)
    connection.request("GET", "/")
    with connection.getresponse() as response:
        return int(response.read())


def watched(argv, **options):
    quick = {"health": ready.http("/health"), "health_interval": 0.02, "unhealthy_after": 1}
    return Service(argv, ready=ready.log("listening"), **quick | options)


def await_trouble(service):
    wait_until(lambda: False, timeout=PATIENCE, interval=PATIENCE, service=service)


async def is_listening(service):
    return "listening" in service.tail()


@pytest.mark.parametrize(
    "probe",
    [ready.port(), ready.http("health"), ready.log("^listening$"), is_listening],
    ids=lambda each: each.__name__,
)
def test_entering_waits_for_the_probe(web, probe, alive):
    with Service(web, ready=probe) as service:
        assert answering_pid(service) == service.pid
        assert service.tail(1) == "asked for /"
        assert service.log.read_text().endswith("asked for /\n")
    assert not alive(service.pid)
    assert "asked for /" in service.tail()


@pytest.mark.needs("sh")
@pytest.mark.parametrize("checker", ["none", "serving", "not serving"])
def test_the_grpc_probe(checker):
    grpc = pytest.importorskip("grpc")
    with Service(["sleep", "100"], ready=lambda _: True) as service:
        assert not ready.grpc()(service)
        asked = []

        def check(request, context):
            asked.append(request)
            return b"\x08\x01" if checker == "serving" else b"\x08\x02"

        methods = {} if checker == "none" else {"Check": grpc.unary_unary_rpc_method_handler(check)}
        handler = grpc.method_handlers_generic_handler("grpc.health.v1.Health", methods)
        server = grpc.server(ThreadPoolExecutor(1), [handler])
        server.add_insecure_port(f"127.0.0.1:{service.port}")
        server.start()
        try:
            assert ready.grpc()(service) == (checker != "not serving")
            assert ready.grpc("jobs")(service) == (checker == "serving")
            assert asked == ([] if checker == "none" else [b"", b"\x0a\x04jobs"])
        finally:
            server.stop(None).wait()


@pytest.mark.needs("sh")
def test_env_cwd_port_and_a_chosen_log(here, monkeypatch):
    monkeypatch.setenv("NOT_PASSED", "1")
    (here / "inner").mkdir()
    argv = ["/bin/sh", "-c", 'echo "$URL $PWD $0 $NOT_PASSED."; exec /bin/sleep 100', '{"port": {port}}']
    service = Service(argv, ready=ready.log(r"\.$"), env={"URL": "x:{port}"}, cwd="inner", log="logs/server.log")
    port = service.port
    with service:
        assert (here / "logs/server.log").read_text() == f'x:{port} {here}/inner {{"port": {port}}} .\n'


@pytest.mark.needs("sh")
def test_a_port_is_given_only_once_and_only_if_free(monkeypatch):
    first = Service(["true"], ready=ready.port())
    second = Service(["true"], ready=ready.port())
    busy = second.port
    second._port.release()
    monkeypatch.setattr("proctor.testing._service.server._PORT_TRIES", 3)
    with socket.create_server(("127.0.0.1", busy)):
        for taken in (first.port, busy):
            monkeypatch.setattr("proctor.testing._service.server._PORTS", [taken])
            with pytest.raises(OSError, match="no free port"):
                Service(["true", "{port}"], ready=ready.port()).start()
    first._port.release()


@pytest.mark.needs("sh")
@pytest.mark.parametrize(("end", "words"), [("exit 0", "status 0"), ("exit 3", "status 3"), ("kill -9 $$", "SIGKILL")])
def test_a_death_at_start_is_reported_with_the_tail(script, end, words):
    argv = script(rf"printf 'no licence \377\n' >&2; {end}")
    with pytest.raises(ServiceError, match=f"(?s)service tool .*{words} before it was ready.*no licence"):
        Service(argv, ready=ready.log("pid|listening"), start_timeout=3600, restarts=2).start()


@pytest.mark.needs("sh")
@pytest.mark.parametrize("hangs", [False, True])
def test_a_server_that_is_never_ready_is_ended(script, alive, starts, hangs):
    release = threading.Event()
    argv = script("echo waiting for the database; exec sleep 100")
    with pytest.raises(ServiceError, match=r"(?s)not ready after 0.5s.*waiting for the database"):
        Service(argv, ready=lambda _: hangs and release.wait(), start_timeout=0.5).start()
    release.set()
    assert not alive(starts()[0])


@pytest.mark.needs("sh")
@pytest.mark.parametrize("role", ["ready", "health"])
def test_a_probe_that_raises_is_an_error_at_the_start(script, alive, starts, role):
    probes = {"ready": ready.log("up"), role: lambda service: wait_for(service.tail) and {}["no such key"]}
    with pytest.raises(ServiceError, match=f"{role} probe that raised KeyError: 'no such key'"):
        Service(script("echo up; exec sleep 100"), restarts=3, **probes).start()
    assert len(starts()) == 1
    assert not alive(starts()[0])


@pytest.mark.needs("sh")
@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: Service("server --port 1", ready=ready.port()), TypeError, "argv must be a list"),
        (lambda: Service(["no-such-server"], ready=ready.port()).start(), FileNotFoundError, "no-such-server"),
        (lambda: Service(["true"], ready=ready.port(), cwd="/nowhere").start(), FileNotFoundError, "nowhere"),
        (lambda: Service(["true"], ready="listening"), TypeError, "ready must be a function"),
        (lambda: Service(["true"], ready=ready.port(), env={"N": 1}), TypeError, "'N'"),
        (lambda: Service(["sleep", "100"], ready=ready.port).start(), ServiceError, "must be called"),
        (lambda: Service(["true"], ready=ready.port()).pid, ServiceError, "has not been started"),
        (lambda: ready.log("["), ValueError, "not a valid regular expression"),
        (lambda: ready.http("http://localhost/health"), ValueError, "takes a path"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.needs("subreaper")
def test_leaving_ends_the_whole_tree_and_leaves_no_thread_or_descriptor(script, alive, starts):
    Service(["sleep", "100"], ready=lambda _: True).start().stop()
    before = len(os.listdir("/proc/self/fd"))
    with Service(script(TREE), ready=ready.log("daemon up"), health=lambda _: True, grace=0.1):
        assert all(map(alive, starts()))
    assert len(starts()) == 3
    assert not any(map(alive, starts()))
    assert not [thread for thread in threading.enumerate() if "watchdog" in thread.name]
    assert len(os.listdir("/proc/self/fd")) <= before


@pytest.mark.needs("sh")
def test_a_server_gets_time_to_shut_down(script):
    argv = script("trap 'sleep 0.1; echo flushed; exit' TERM; echo up; for i in $(seq 1000); do sleep 0.1; done")
    with Service(argv, ready=ready.log("up"), grace=PATIENCE) as service:
        pass
    assert service.tail(1) == "flushed"


@pytest.mark.needs("subreaper")
def test_the_tree_ends_even_if_the_keeper_is_killed(script, alive, starts):
    with Service(script(TREE), ready=ready.log("daemon up"), grace=0) as service:
        keeper = int(Path(f"/proc/{service.pid}/stat").read_text().split()[3])
        os.kill(keeper, signal.SIGKILL)
        with pytest.raises(ServiceError, match="keeper was killed"):
            await_trouble(service)
        assert not any(map(alive, starts()))
        service.restart()
        assert alive(service.pid)


@pytest.mark.needs("subreaper")
@pytest.mark.parametrize("kill", ["kill", "killpg"])
def test_the_tree_ends_when_the_tests_process_is_killed(project, script, alive, starts, here, kill):
    script(TREE)
    owner = """
import os, time
from proctor.testing import Service, ready
with Service(["./tool"], ready=ready.log("daemon up"), grace=0.1):
    if os.fork() == 0:  # holds the line to the keeper open
        [time.sleep(0.1) for _ in range(1000) if not os.path.exists("over")]
        os._exit(0)
    open("up", "w").close()
    time.sleep(100)
"""
    process = project.start(sys.executable, "-c", owner, cwd=here)
    wait_for((here / "up").exists)
    getattr(os, kill)(process.pid, signal.SIGKILL)
    project.finish(process).expect(-9)
    wait_until(lambda: not any(map(alive, starts())), timeout=60, interval=0.02)
    (here / "over").touch()
    wait_for(lambda: not project.survivors())


@pytest.mark.needs("fork")
def test_a_forked_copy_that_leaves_the_block_spares_the_service(project, web, here):
    owner = """
import os, sys
from proctor.testing import Service, ready
with Service([sys.executable, "web.py", "{port}"], ready=ready.port(), private=["CACHE"]) as service:
    if (pid := os.fork()) == 0:
        sys.exit(0)
    assert os.waitpid(pid, 0)[1] == 0
    service.wait_ready()
    assert service.log.exists()
"""
    project.command(sys.executable, "-c", owner, cwd=here).expect(0)


@pytest.mark.needs("signals")
def test_a_death_ends_a_wait_and_is_named(web):
    with Service(web, ready=ready.port()) as service:
        threading.Timer(0.05, os.kill, (service.pid, signal.SIGKILL)).start()
        for _ in range(2):
            with pytest.raises(ServiceError, match=r"(?s)service web.py died of SIGKILL, while waiting.*listening"):
                await_trouble(service)
        with pytest.raises(ServiceError, match="SIGKILL"):
            service.wait_ready()


@pytest.mark.needs("signals", "kernel figures")
def test_a_death_explains_the_probes_error(web):
    with Service(web, ready=ready.port()) as service:
        os.kill(service.pid, signal.SIGKILL)
        with pytest.raises(ServiceError, match="SIGKILL") as error:
            wait_until(lambda: answering_pid(service), timeout=PATIENCE, service=service)
    assert isinstance(error.value.__cause__, OSError)


@pytest.mark.needs("signals", "kernel figures")
def test_a_death_that_nobody_noticed_is_a_warning(web, alive):
    with pytest.warns(CrashWarning, match="died of SIGKILL"), Service(web, ready=ready.port()) as service:
        os.kill(service.pid, signal.SIGKILL)


def test_restart_keeps_the_port_and_ignores_the_old_ready_line(web, alive):
    with Service(web, ready=ready.log("listening")) as service:
        old, port = service.pid, service.port
        service.restart()
        assert answering_pid(service) == service.pid != old
        assert service.port == port
        assert not alive(old)
        assert service.log.read_text().count("listening") == 2


@pytest.mark.needs("signals")
def test_a_dead_server_is_restarted_with_backoff_until_restarts_run_out(web, here, starts):
    with Service(web, ready=ready.log("listening"), restarts=3) as service:
        os.kill(service.pid, signal.SIGKILL)
        service.wait_ready()
        assert answering_pid(service) == service.pid == starts()[1]
        (here / "refuse").touch()
        os.kill(service.pid, signal.SIGKILL)
        with pytest.raises(ServiceError, match=r"(?s)status 1 before it was ready.*3 of 3.*refusing to start"):
            service.wait_ready()
    times = [float(line.split()[1]) for line in (here / "starts").read_text().splitlines()]
    assert len(times) == 4
    assert all(times[n + 1] - times[n] >= least for n, least in enumerate([0.25, 0.5, 1]))


@pytest.mark.parametrize(("trouble", "words"), [("sick", "failed"), ("hung", "did not answer")])
def test_an_unhealthy_server_is_named_and_replaced(web, here, alive, trouble, words):
    with watched(web, restarts=1) as service:
        (here / f"{trouble}-{(old := service.pid)}").touch()
        with pytest.raises(ServiceError, match=rf"stayed unhealthy for 1s: ready.http\('/health'\) {words}"):
            await_trouble(service)
        service.wait_ready()
        assert answering_pid(service) == service.pid != old
        assert not alive(old)


def test_an_unhealthy_server_that_nobody_noticed_fails_the_block(web, here, alive):
    with pytest.raises(ServiceError, match="stayed unhealthy"), watched(web, unhealthy_after=0.3) as service:
        (here / f"sick-{service.pid}").touch()
        wait_for(lambda: not alive(service.pid))


def test_a_passing_weakness_is_forgiven(web, starts):
    answers = [True, False, ConnectionError(), ValueError(), True]

    def health(_):
        if isinstance(answer := answers.pop(0) if answers else True, Exception):
            raise answer
        return answer

    with watched(web, health=health, unhealthy_after=PATIENCE, restarts=1) as service:
        wait_until(lambda: not answers, timeout=PATIENCE, interval=0.02, service=service)
    assert len(starts()) == 1


@pytest.mark.needs("sh")
def test_the_tail_of_a_huge_log_is_bounded(script):
    argv = script("seq 200000; head -c 100000 /dev/zero | tr '\\0' x; echo; echo up; exec sleep 100")
    with Service(argv, ready=ready.log("^up$")) as service:
        assert service.tail().startswith("199953\n")
        assert len(service.tail()) < 2000
