"""The `proctor run` that `pytest --proctor` starts."""

import json
import os
import shutil
import signal
import threading
import time

from proctor._cli import entry

_POLL = 0.2  # seconds


def main(request_file: str) -> int:
    with open(request_file, encoding="utf-8") as file:
        request = json.load(file)
    folder = os.path.dirname(request_file)
    threading.Thread(target=_stop_with_caller, args=(request["caller"], folder), daemon=True).start()
    return entry.main(["run", *request["args"]], sys_path=tuple(request["sys_path"]), coverage=request["coverage"])


def _stop_with_caller(pid: int, folder: str) -> None:
    """Whoever kills pytest means to end its tests too."""
    from proctor._os import processes

    caller = processes.find(pid)
    while caller and processes.is_alive(caller.identity):
        time.sleep(_POLL)
    shutil.rmtree(folder, ignore_errors=True)
    signal.raise_signal(signal.SIGTERM)
