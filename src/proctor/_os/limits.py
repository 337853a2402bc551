"""This process's soft resource limits, by the names that follow `RLIMIT_`, in lower case. Windows has none."""

import sys

UNLIMITED = -1  # as a value to set: as high as the hard limit allows


def soft_limit(name: str) -> int | None:
    """None where the system has no such limit."""
    if sys.platform == "win32":
        return None
    import resource

    if (number := getattr(resource, f"RLIMIT_{name.upper()}", None)) is None:
        return None
    soft = resource.getrlimit(number)[0]
    return UNLIMITED if soft == resource.RLIM_INFINITY else soft


def set_soft_limit(name: str, value: int) -> None:
    """Raises ValueError, with the reason."""
    if sys.platform == "win32":
        raise ValueError("Windows has no resource limits")
    if soft_limit(name) is None:
        raise ValueError("this system has no such limit")
    import resource

    number = getattr(resource, f"RLIMIT_{name.upper()}")
    hard = resource.getrlimit(number)[1]
    try:
        resource.setrlimit(number, (hard if value == UNLIMITED else value, hard))
    except (OSError, ValueError, OverflowError):
        raise ValueError(f"the system refuses it; the hard limit is {hard}") from None
