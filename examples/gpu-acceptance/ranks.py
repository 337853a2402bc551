# SPDX-License-Identifier: MIT
"""Run by torchrun: each rank sums its share, and all must arrive at the reference's total.

FAULT=hang or FAULT=die makes the last rank misbehave, to show how that is reported.
"""

import os
import signal
import time
from pathlib import Path

RANK, RANKS = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])


def use_own_cache() -> Path:
    """proctor gives the step a new directory. To proctor all ranks are one command, so each takes a part of it."""
    cache = Path(os.environ["XDG_CACHE_HOME"], f"rank-{RANK}")
    cache.mkdir(exist_ok=True)
    os.environ["XDG_CACHE_HOME"] = str(cache)
    for name in ("CUDA_CACHE_PATH", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR"):
        os.environ[name] = str(cache / name.lower())
    return cache


def misbehave(fault: str) -> None:
    if fault == "hang":
        time.sleep(100)
        raise SystemExit("this rank slept through the collective")
    if fault == "die":
        os.kill(os.getpid(), signal.SIGKILL)


def main() -> None:
    cache = use_own_cache()  # before torch is imported and reads these variables

    import allsum
    import torch

    device = allsum.device()
    if device.type == "cuda":
        torch.cuda.set_device(device)
    torch.distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    torch.distributed.barrier()
    if RANK == RANKS - 1:
        misbehave(os.environ.get("FAULT", ""))

    values = [1 / number for number in range(1, 100_001)]
    found, wanted = allsum.total(values[RANK::RANKS]), allsum.reference_total(values)
    torch.distributed.destroy_process_group()
    if abs(found - wanted) > 1e-9:
        raise SystemExit(f"rank {RANK} got {found}, not {wanted}")
    print(f"rank {RANK} of {RANKS} on {device}: total {found:.6f}, cache {cache}\n", end="")  # one write, one line


if __name__ == "__main__":
    main()
