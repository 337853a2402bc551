"""GPUs: NVIDIA's through NVML, and AMD's through ROCm's kernel driver. Without a driver there are none."""

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from . import machine

_CUDA, _HIP, _ROCR = "CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"


class Gpu(NamedTuple):
    """A card, or one instance of a card that MIG has split."""

    index: int  # type: ignore[assignment]  # the card's, in the order of the PCI bus
    uuid: str  # empty for AMD's
    name: str
    id: str  # the word that names it in CUDA_VISIBLE_DEVICES


def visible_gpus(env: Mapping[str, str] = os.environ) -> list[Gpu]:
    """Those that a process with this environment can use."""
    if inventory := _nvidia_gpus():
        listed = env.get(_CUDA)
    else:  # AMD's runtime reads CUDA's variable only where its own is empty
        inventory, listed = _amd_gpus(env), env.get(_HIP) or env.get(_CUDA)
    return inventory if listed is None else _select(listed.split(","), inventory)


def visible_ids(env: Mapping[str, str]) -> list[str]:
    return [gpu.id for gpu in visible_gpus(env)]


def resolve(ids: Sequence[str], env: Mapping[str, str]) -> list[Gpu] | None:
    """Those of `ids` that exist. None where no driver can tell."""
    inventory = _nvidia_gpus() or _amd_gpus(env)
    return _select(ids, inventory) if inventory else None


def variables(ids: Sequence[str], env: Mapping[str, str]) -> dict[str, str]:
    """What makes a process that would have had `env` see just these devices."""
    if not ids:
        return {}
    # Left alone, CUDA numbers the fastest card first, while NVML and nvidia-smi go by the bus.
    found = {_CUDA: ",".join(ids), "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
    return found | {_HIP: found[_CUDA]} if _HIP in env else found


def process_ids() -> set[int]:
    """The processes that hold a context on any NVIDIA device. In a container these may be the host's pids."""
    pids: set[int] = set()
    with _cards() as (nvml, cards):
        for card in cards:
            with contextlib.suppress(nvml.NVMLError):
                for device in [] if card is None else _instances(nvml, card):
                    pids.update(process.pid for process in nvml.nvmlDeviceGetComputeRunningProcesses(device))
    return pids


def _select(words: Sequence[str], inventory: list[Gpu]) -> list[Gpu]:
    """As CUDA reads its variable: an index or the unique start of a UUID, up to the first word that names nothing."""
    chosen: dict[tuple[int, str], Gpu] = {}
    for word in map(str.strip, words):
        if word.isdecimal():
            named = [gpu for gpu in inventory if gpu.index == int(word)][:1]  # of a split card, the first instance
        elif word.startswith("MIG-GPU-") and inventory:  # drivers before R470 name an instance by its card
            named = [Gpu(0, word, "a MIG instance", word)]
        else:
            named = [gpu for gpu in inventory if word.startswith(("GPU-", "MIG-")) and gpu.uuid.startswith(word)]
        if len(named) != 1 or named[0][:2] in chosen:
            break
        chosen[named[0][:2]] = named[0]._replace(id=word)
    return list(chosen.values())


def _amd_gpus(env: Mapping[str, str]) -> list[Gpu]:
    """HIP's indexes count within the devices that ROCR_VISIBLE_DEVICES leaves."""
    names = machine.amd_gpus()
    if _ROCR in env and names:
        words = [word.strip() for word in env[_ROCR].split(",")]
        by_index = dict(zip(map(str, range(len(names))), names, strict=True))
        names = [by_index.get(word, "AMD") for word in words if word in by_index or word.startswith("GPU-")]
    return [Gpu(index, "", name, str(index)) for index, name in enumerate(names)]


def _nvidia_gpus() -> list[Gpu]:
    found: list[Gpu] = []
    with _cards() as (nvml, cards):
        # CUDA does not count a card that cannot be opened.
        for index, card in enumerate(card for card in cards if card is not None):
            with contextlib.suppress(nvml.NVMLError):
                for device in _instances(nvml, card):
                    uuid, name = nvml.nvmlDeviceGetUUID(device), nvml.nvmlDeviceGetName(device)
                    found.append(Gpu(index, os.fsdecode(uuid), os.fsdecode(name), str(index)))  # old bindings: bytes
    indexes_are_safe = len(found) == len(cards) and not any(gpu.uuid.startswith("MIG-") for gpu in found)
    return found if indexes_are_safe else [gpu._replace(id=gpu.uuid) for gpu in found]


def _instances(nvml: Any, card: Any) -> list[Any]:
    """The card's MIG instances if it is split, and otherwise the card itself."""
    try:
        split = nvml.nvmlDeviceGetMigMode(card)[0] == 1
    except (AttributeError, nvml.NVMLError):  # an old binding, or a card without MIG
        split = False
    if not split:
        return [card]
    instances = []
    for index in range(nvml.nvmlDeviceGetMaxMigDeviceCount(card)):
        with contextlib.suppress(nvml.NVMLError):  # an empty place
            instances.append(nvml.nvmlDeviceGetMigDeviceHandleByIndex(card, index))
    return instances


@contextlib.contextmanager
def _cards() -> Iterator[tuple[Any, list[Any]]]:
    """The library, and a handle for each card. It is None for one that is broken, or denied to this container."""
    import pynvml

    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:
        yield pynvml, []
        return
    try:
        cards: list[Any] = []
        with contextlib.suppress(pynvml.NVMLError):
            cards = [None] * pynvml.nvmlDeviceGetCount()
        for index in range(len(cards)):
            with contextlib.suppress(pynvml.NVMLError):
                cards[index] = pynvml.nvmlDeviceGetHandleByIndex(index)
        yield pynvml, cards
    finally:
        with contextlib.suppress(pynvml.NVMLError):
            pynvml.nvmlShutdown()
