"""Hands the command line to the command that it names, and turns mistakes into one line and status 4."""

import gc
import importlib
import os
import sys

from proctor import __version__
from proctor._model.errors import UsageError, nearest
from proctor._model.verdicts import INTERNAL_ERROR, INTERRUPTED, USAGE_ERROR

_AFTER_SIGPIPE = 141  # as a shell reports it; Windows has no such signal

COMMANDS = {
    "run": "Supervise pytest.",
    "watch": "Run pytest, and run again what each save affects.",
    "unittest": "Supervise the standard library's runner.",
    "exec": "Supervise any command, as one test.",
    "plan": "Run a plan's steps as one run.",
    "merge": "Join the shards of one run.",
    "report": "Show a recorded run.",
    "compare": "Tell whether a command fails more often under one condition than another.",
    "why": "Find out by experiment why a test fails.",
    "hunt": "Look for flaky tests in a whole suite, and explain each.",
    "history": "Collect past results, and show which tests are flaky.",
    "doctor": "Say what this machine lets proctor do.",
    "schema": "Print the JSON Schema of the summary or of the settings.",
}


def dispatch(argv: list[str], **job_fields: object) -> int:
    """Run the command; `argv` is without the program's name. Only `run` takes `job_fields`."""
    try:
        status = _run_command(argv, job_fields)
    except UsageError as error:
        status = _refuse(str(error))
    except SystemExit:  # argparse has printed the help
        status = 0
    except BrokenPipeError:
        status = _AFTER_SIGPIPE
    except KeyboardInterrupt:
        status = INTERRUPTED
    except OSError as error:  # a full disk, most likely
        status = _refuse(str(error), INTERNAL_ERROR)
    except Exception as error:
        sys.excepthook(type(error), error, error.__traceback__)
        status = INTERNAL_ERROR
    _flush_streams()
    return status


def _run_command(argv: list[str], job_fields: dict[str, object]) -> int:
    if not argv:
        raise UsageError(f"name a command: {', '.join(COMMANDS)}; `proctor --help` describes them")
    name, *args = argv
    if name == "help" and args:
        name, args = args[0], ["--help"]
    if name in ("-h", "--help", "help"):
        print(_overview())
        return 0
    if name in ("-V", "--version"):
        print(f"proctor {__version__}")
        return 0
    if name not in COMMANDS:
        if name.startswith("-") or os.path.exists(name.partition("::")[0]):
            raise UsageError(f"the command comes first, as in `proctor run {name}`")
        raise UsageError(f"unknown command {name!r}; the nearest is {nearest(name, COMMANDS)[0]}")
    try:
        os.getcwd()
    except OSError:
        raise UsageError("the working directory no longer exists") from None
    command = importlib.import_module(f"proctor._cli.{name}")
    gc.freeze()
    gc.enable()  # `entry.py` has paused it
    status: int = command.main(args, **job_fields)
    return status


def _overview() -> str:
    return "\n".join(
        [
            "Usage: proctor COMMAND [ARGS]...",
            "",
            "A supervisor for test suites that start processes. Type `proctor run` where you typed `pytest`.",
            "",
            "Commands:",
            *(f"  {name:<10}{about}" for name, about in COMMANDS.items()),
            "",
            "`proctor COMMAND --help` lists a command's options, and `proctor --version` gives the release.",
        ]
    )


def _refuse(message: str, status: int = USAGE_ERROR) -> int:
    from proctor._report.terminal.console import Terminal  # the message may quote a file from elsewhere
    from proctor._store.masking import Masker

    Terminal(sys.stderr).print(f"proctor: error: {Masker(os.environ, sys.argv)(message)}")
    return status


def _flush_streams() -> None:
    """Python exits with status 120, and complains, if its own last flush fails; `| head` must not cause that."""
    for stream in (sys.stdout, sys.stderr):
        try:
            if stream is not None and not stream.closed:
                stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
