"""What `--cpus` means on a machine."""

from collections.abc import Sequence

from proctor._model.errors import UsageError
from proctor._model.text import plural


def choose_cpus(wanted: int | tuple[int, ...] | None, allowed: Sequence[int]) -> tuple[int, ...]:
    """Empty for no restriction. `allowed` is empty on a system that cannot hold a process to some CPUs."""
    if wanted is None:
        return ()
    if not allowed:
        raise UsageError("--cpus: this system cannot hold a process to some of its CPUs; see `proctor doctor`")
    offer = f"this machine offers {plural(len(allowed), 'CPU')} ({','.join(map(str, allowed))})"
    if isinstance(wanted, int):
        if not 0 < wanted <= len(allowed):
            raise UsageError(f"--cpus {wanted}: {offer}")
        return tuple(allowed[:wanted])
    if missing := sorted(set(wanted) - set(allowed)):
        raise UsageError(f"--cpus: there is no CPU {missing[0]}; {offer}")
    return tuple(sorted(set(wanted)))
