"""Child processes and servers that explain their own failures.

Everything here works under plain pytest, xdist and unittest. Under proctor, what it sees joins the run's record.
"""

from proctor.testing import ready
from proctor.testing._attempt import Attempt
from proctor.testing._errors import CrashWarning, ProcessCrash, ProcessTimeout, ServiceError, WaitTimeout
from proctor.testing._journal import span
from proctor.testing._run import ProcessResult, run_process
from proctor.testing._service import Service
from proctor.testing._wait import wait_until, wait_until_async

__all__ = [
    "Attempt",
    "CrashWarning",
    "ProcessCrash",
    "ProcessResult",
    "ProcessTimeout",
    "Service",
    "ServiceError",
    "WaitTimeout",
    "ready",
    "run_process",
    "span",
    "wait_until",
    "wait_until_async",
]
