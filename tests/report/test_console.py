import contextlib
import io
import os
import socket
import sys
import threading

import pytest
from report.builders import summary_of

from proctor._report.terminal.closing import print_closing
from proctor._report.terminal.console import Terminal


@contextlib.contextmanager
def pipe():
    reader, writer = os.pipe()
    with open(reader, "rb", buffering=0) as source, open(writer, "w") as sink:
        yield source, sink


def fill(sink):
    os.set_blocking(sink.fileno(), False)
    written = 0
    with contextlib.suppress(BlockingIOError):
        while True:
            written += os.write(sink.fileno(), b"." * 4096)
    os.set_blocking(sink.fileno(), True)
    return written


def use(terminal):
    with terminal.section("step"):
        terminal.say("slow")
        terminal.echo(b"x" * 100_000)
    print_closing(summary_of({"a.py::t": "passed"}), terminal)


def on_a_terminal(action):
    import termios

    master, slave = os.openpty()
    with open(master, "rb", buffering=0) as source, open(slave, "w") as sink:
        if hasattr(termios, "tcsetwinsize"):
            termios.tcsetwinsize(slave, (24, 10))
        action(Terminal(sink))
        os.write(slave, b"$")
        seen = b""
        while not seen.endswith(b"$"):
            seen += source.read(4096)
    return seen[:-1]


def test_control_characters_are_spelt_out():
    stream = io.StringIO()
    Terminal(stream).print("\x1b[31mred\x1b[0m \x1b]0;title\x07 \x1b[2J a\rb\r\n\x9b \u202e \udcff\tgröße [bold]")
    assert stream.getvalue() == "red \\x1b]0;title\\x07 \\x1b[2J a\\rb\n\\x9b \\u202e \\udcff\tgröße [bold]\n"


@pytest.mark.parametrize(("encoding", "shown"), [("ascii", "\\xf6\\u2603"), ("latin-1", "ö\\u2603"), ("utf-16", "ö☃")])
def test_any_encoding_serves(tmp_path, encoding, shown):
    with open(tmp_path / "out", "w", encoding=encoding) as stream:
        terminal = Terminal(stream)
        terminal.print("ö☃")
        terminal.print("end")
    assert (tmp_path / "out").read_text(encoding) == f"{shown}\nend\n"


@pytest.mark.needs("pty")
@pytest.mark.parametrize(
    ("variables", "on_terminal", "in_log"),
    [
        ({}, True, False),
        ({"NO_COLOR": "1"}, False, False),
        ({"FORCE_COLOR": "1"}, True, True),
        ({"TERM": "dumb"}, False, False),
    ],
)
def test_colour(monkeypatch, variables, on_terminal, in_log):
    for name, value in ({"TERM": "xterm"} | variables).items():
        monkeypatch.setenv(name, value)
    log = io.StringIO()
    Terminal(log).print("x", "red")
    assert (b"\x1b[" in on_a_terminal(lambda each: each.print("x", "red")), "\x1b[" in log.getvalue()) == (
        on_terminal,
        in_log,
    )


@pytest.mark.needs("linux tools")
@pytest.mark.parametrize("left", ["test_a.py ..", "done\n"])
def test_in_a_file_a_notice_starts_its_own_line_and_wastes_none(tmp_path, left):
    with open(tmp_path / "out", "w") as stream:
        terminal = Terminal(stream)
        os.write(stream.fileno(), left.encode())
        terminal.say("slow")
    assert (tmp_path / "out").read_text() == f"{left.strip()}\nproctor: slow\n"


def test_in_a_pipe_the_report_starts_its_own_line():
    with pipe() as (source, sink):
        terminal = Terminal(sink)
        with terminal.section(None):
            os.write(sink.fileno(), b"..")
        terminal.print("verdict")
        with terminal.section(None):
            terminal.echo(b"whole line\n")
        terminal.print("verdict")
        assert source.read(100) == b"..\nverdict\nwhole line\nverdict\n"


@pytest.mark.needs("pty")
@pytest.mark.skipif(sys.version_info < (3, 11), reason="sets the terminal's width")
def test_on_a_terminal_a_row_of_blanks_finds_the_next_line(monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    assert on_a_terminal(lambda terminal: terminal.say("slow")) == b" " * 10 + b"\rproctor: slow\r\n"


def test_a_reader_that_left_is_no_trouble(capfd):
    with pipe() as (source, sink):
        source.close()
        use(Terminal(sink))
    use(Terminal(None))
    use(Terminal(sink))
    assert capfd.readouterr() == ("", "")


@pytest.mark.needs("linux tools")
def test_on_a_full_disk_the_verdict_goes_to_stderr(capfd):
    with open("/dev/full", "w") as stream:
        use(Terminal(stream))
    assert "No space left on device\nproctor: green: 1 passed" in capfd.readouterr().err


@pytest.mark.needs("posix files")
def test_a_pipe_that_nobody_reads_holds_nothing_up(capfd):
    with pipe() as (_, sink):
        fill(sink)
        use(Terminal(sink, timeout=0.05))
        assert os.get_blocking(sink.fileno())
    assert "nothing reads it" in capfd.readouterr().err


@pytest.mark.needs("posix files")
def test_a_pager_is_waited_for_as_long_as_the_caller_allows():
    with pipe() as (source, sink):
        filled, answers = fill(sink), []

        def may_wait():
            answers.append(True)
            if len(answers) == 2:
                source.read(filled)
            return True

        terminal = Terminal(sink, timeout=0.01, may_wait=may_wait)
        terminal.print("verdict")
        assert terminal.error == ""
        assert source.read(100) == b"verdict\n"


@pytest.mark.needs("posix files")
def test_a_socket_that_nobody_reads_holds_nothing_up(capfd):
    near, far = socket.socketpair()
    with near, far, open(near.fileno(), "w", closefd=False) as sink:
        fill(sink)
        use(Terminal(sink, timeout=0.05))
    assert "nothing reads it" in capfd.readouterr().err


@pytest.mark.needs("posix files")
def test_a_reader_that_comes_back_gets_the_output_and_hears_of_what_was_dropped():
    with pipe() as (source, sink):
        filled = fill(sink)
        terminal, received = Terminal(sink, timeout=120), []
        reader = threading.Thread(target=lambda: received.append(source.readall()))
        with terminal.section(None):
            terminal.echo(b"k" * (9 << 20))
            terminal.say("stale by the time that it is read")
            terminal.echo(b"lost")
            reader.start()
        terminal.print("verdict")
        sink.close()
        reader.join()
    kept, notice, verdict = received[0][filled:].splitlines()
    assert (len(kept), verdict) == (9 << 20, b"verdict")
    assert b"4 bytes are left out" in notice
