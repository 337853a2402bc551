"""The `proctor run` that `pytest --proctor` starts."""

import json
import os
import shutil

from proctor._cli import entry
from proctor._os.delegate import stop_with


def main(request_file: str) -> int:
    with open(request_file, encoding="utf-8") as file:
        request = json.load(file)
    # Whoever kills pytest means to end its tests too.
    stop_with(request["caller"], lambda: shutil.rmtree(os.path.dirname(request_file), ignore_errors=True))
    return entry.main(["run", *request["args"]], sys_path=tuple(request["sys_path"]), coverage=request["coverage"])
