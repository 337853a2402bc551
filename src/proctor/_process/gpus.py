"""NVIDIA devices, through NVML. Without a driver there are none, and that is no error."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple


class Gpu(NamedTuple):
    index: int  # type: ignore[assignment]
    uuid: str
    name: str


@contextlib.contextmanager
def _devices() -> Iterator[tuple[Any, list[Any]]]:
    """The library and a handle for each device that it lets us see. An error of NVML's ends the block quietly."""
    import pynvml

    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:
        yield pynvml, []
        return
    try:
        handles = []
        with contextlib.suppress(pynvml.NVMLError):
            for index in range(pynvml.nvmlDeviceGetCount()):
                with contextlib.suppress(pynvml.NVMLError):  # a container may be denied some devices
                    handles.append(pynvml.nvmlDeviceGetHandleByIndex(index))
        with contextlib.suppress(pynvml.NVMLError):
            yield pynvml, handles
    finally:
        pynvml.nvmlShutdown()


def _inventory() -> list[Gpu]:
    found: list[Gpu] = []
    with _devices() as (nvml, handles):
        found += (
            Gpu(index, nvml.nvmlDeviceGetUUID(handle), nvml.nvmlDeviceGetName(handle))
            for index, handle in enumerate(handles)
        )
    return found


def _chosen(env: Mapping[str, str]) -> dict[str, Gpu]:
    """Each visible device under the word that names it to CUDA, which stops reading at the first bad one."""
    inventory = _inventory()
    if "CUDA_VISIBLE_DEVICES" not in env:
        return {str(gpu.index): gpu for gpu in inventory}
    chosen: dict[str, Gpu] = {}
    for word in map(str.strip, env["CUDA_VISIBLE_DEVICES"].split(",")):
        named = [
            gpu for gpu in inventory if word == str(gpu.index) or (word[:4] == "GPU-" and gpu.uuid.startswith(word))
        ]
        if inventory and word.startswith("MIG-"):
            named = [Gpu(len(chosen), word, "a MIG instance")]
        if len(named) != 1:
            break
        chosen[word] = named[0]
    return chosen


def visible_gpus(env: Mapping[str, str] = os.environ) -> list[Gpu]:
    return list(_chosen(env).values())


def visible_ids(env: Mapping[str, str]) -> list[str]:
    """The same devices, as words for CUDA_VISIBLE_DEVICES."""
    return list(_chosen(env))


def process_ids() -> set[int]:
    """The processes that hold a context on any device. In a container these may be the host's pids."""
    pids: set[int] = set()
    with _devices() as (nvml, handles):
        for handle in handles:
            pids.update(process.pid for process in nvml.nvmlDeviceGetComputeRunningProcesses(handle))
    return pids
