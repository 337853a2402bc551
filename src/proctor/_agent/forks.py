"""A test may fork and let the copy fall back into the runner, where it would run the remaining tests a second time."""

from __future__ import annotations

import contextlib
import sys
import traceback

from .._os.real import Real


def exit_if_forked(pid: int, error: BaseException | None) -> None:
    """End this process if it was forked since `pid` was read, with the status that `error` would give a script."""
    if Real.getpid() == pid:
        return
    status = int(error is not None)
    with contextlib.suppress(BaseException):
        if not isinstance(error, SystemExit):
            if error:
                traceback.print_exception(error)
        elif error.code is None or isinstance(error.code, int):
            status = (error.code or 0) & 0xFF
        else:
            print(error.code, file=sys.stderr)
        sys.stdout.flush()
        sys.stderr.flush()
    Real.exit(status)
