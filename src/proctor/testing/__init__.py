"""Child processes and servers that explain their own failures.

Everything here works under plain pytest, xdist and unittest. Under proctor, what it sees joins the run's record.
Each name is loaded when it is first used, so a suite that only runs children does not pay for services.
"""

TYPE_CHECKING = False  # importing `typing` would cost more than all the rest of this file
if TYPE_CHECKING:
    from proctor.testing import ready
    from proctor.testing._cleanup import cleanup
    from proctor.testing._errors import (
        Attempt,
        CleanupWarning,
        CrashWarning,
        ProcessCrash,
        ProcessTimeout,
        ServiceError,
        WaitTimeout,
    )
    from proctor.testing._run import ProcessResult, run_process
    from proctor.testing._service.service import Service
    from proctor.testing._supervisor import span
    from proctor.testing._wait import wait_until, wait_until_async

__all__ = [
    "Attempt",
    "CleanupWarning",
    "CrashWarning",
    "ProcessCrash",
    "ProcessResult",
    "ProcessTimeout",
    "Service",
    "ServiceError",
    "WaitTimeout",
    "cleanup",
    "ready",
    "run_process",
    "span",
    "wait_until",
    "wait_until_async",
]

_HOMES = {
    "_cleanup": ("cleanup",),
    "_errors": (
        "Attempt",
        "CleanupWarning",
        "CrashWarning",
        "ProcessCrash",
        "ProcessTimeout",
        "ServiceError",
        "WaitTimeout",
    ),
    "_supervisor": ("span",),
    "_run": ("ProcessResult", "run_process"),
    "_service.service": ("Service",),
    "_wait": ("wait_until", "wait_until_async"),
    "ready": ("ready",),
}

if not TYPE_CHECKING:  # or a type checker would accept any name

    def __getattr__(name):
        from importlib import import_module

        for home, names in _HOMES.items():
            if name in names:
                module = import_module(f"{__name__}.{home}")
                return globals().setdefault(name, getattr(module, name, module))
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return __all__
