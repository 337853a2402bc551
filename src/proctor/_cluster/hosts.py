"""The hosts of a run as the client knows them: the news of them, their GPUs, and how they differ from the client."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from proctor._cluster.messages import Message
from proctor._model.text import plural

MOST_RERUNS = 2  # of work whose host was lost

_SHOWN = 5  # names in one sentence


@dataclass(eq=False)
class Host:
    address: str  # the Dask worker's
    machine: str
    hash_seed: str | None = None  # in its environment
    gpus: list[str] = field(default_factory=list)  # the ids of those that are its own

    @property
    def name(self) -> str:
        return f"{self.machine}:{self.address.rpartition(':')[2]}"


class Joined(NamedTuple):
    hosts: list[Host]  # `Ready` or `Lost` follows from each


class Notice(NamedTuple):
    text: str
    kept: bool = False  # it belongs in the run's record too


class Heard(NamedTuple):
    host: Host
    message: Message


News = Joined | Notice | Heard | Exception


class GpuOwners:
    """Dask counts GPUs, but does not say which is whose. Several workers of a machine may see the same ones."""

    def __init__(self) -> None:
        self._owners: dict[tuple[str, str], Host] = {}  # by machine and device

    def assign(self, host: Host, count: int, visible: Sequence[tuple[str, str]] | None) -> None:
        """`visible` has each device's id for that host, and a name that is the same for all the machine's hosts."""
        if visible is None:
            visible = [(str(index), str(index)) for index in range(count + len(self._owners))]
        free = [(gpu_id, device) for gpu_id, device in visible if (host.machine, device) not in self._owners]
        for gpu_id, device in free[:count]:
            self._owners[host.machine, device] = host
            host.gpus.append(gpu_id)

    def release(self, host: Host) -> None:
        self._owners = {device: owner for device, owner in self._owners.items() if owner is not host}


def differences(here: Mapping[str, str], hosts: Iterable[tuple[Host, Mapping[str, str]]]) -> Iterator[str]:
    """A sentence for each set of hosts that differ alike. The mappings give the version of Python and each package."""
    alike = defaultdict(list)
    for host, there in hosts:
        found = [
            f"{name} {there.get(name, 'missing')} (here {here.get(name, 'missing')})"
            for name in sorted({*here, *there}, key=lambda name: (name not in here or name not in there, name))
            if here.get(name) != there.get(name)
        ]
        alike[tuple(found)].append(host.name)
    for found_there, names in alike.items():
        if found_there:
            verb = "differs" if len(names) == 1 else "differ"
            yield f"{listed(names, 'host')} {verb} from this machine: {listed(found_there, 'package')}"


def listed(names: Sequence[str], noun: str) -> str:
    more = len(names) - _SHOWN
    return ", ".join(names[:_SHOWN]) + (f" and {plural(more, f'more {noun}')}" if more > 0 else "")
