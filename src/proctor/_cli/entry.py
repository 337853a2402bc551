"""The `proctor` command's first lines. What is imported here delays every run."""

import gc
import os
import sys

from proctor._os import unusable


def main(argv: list[str] | None = None, **job_fields: object) -> int:
    argv = sys.argv[1:] if argv is None else argv
    if argv[:1] != ["doctor"] and (reason := unusable()):
        print(f"proctor: error: {reason}", file=sys.stderr)
        return 4
    gc.disable()  # until the command's modules are imported, which leaves no garbage to find
    from proctor._worker import early

    _open_standard_streams()
    if argv[:1] == ["run"]:
        early.start()
    try:
        from proctor._cli.main import dispatch

        return dispatch(argv, **job_fields)
    except KeyboardInterrupt:
        return 2
    finally:
        early.discard()
        gc.freeze()  # or the exit would search all that the run has recorded for cycles


def _open_standard_streams() -> None:
    """Where one is closed, the next socket would take its number and be written to by mistake."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
