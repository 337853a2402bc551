"""`python -m proctor._engine.standalone`: one job in a process of its own, for running several side by side.

It reads a `Job` as JSON from its input and prints the `Summary`. It keeps no record, and stops when its parent ends.
"""

import os
import sys

import msgspec

from proctor._engine.engine import Engine
from proctor._model import events, verdicts
from proctor._model.errors import UsageError
from proctor._model.job import Job
from proctor._model.summary import Incident
from proctor._os.delegate import stop_with


def main() -> int:
    parent, job = os.getppid(), msgspec.json.decode(sys.stdin.buffer.read(), type=Job)
    with Engine() as engine:
        stop_with(parent, lambda: None)
        run, status = engine.open_run(deadline=job.settings.deadline, keep=False), None
        try:
            run.execute(msgspec.structs.replace(job, output="log"))
        except UsageError as error:
            status = verdicts.USAGE_ERROR
            run.record(events.Happened(Incident(kind="error", phase="startup", detail=str(error), fatal=True)))
        summary = run.finish()
    summary.exit_code = status or summary.exit_code
    sys.stdout.buffer.write(msgspec.json.encode(summary))
    return 0


if __name__ == "__main__":
    sys.exit(main())
