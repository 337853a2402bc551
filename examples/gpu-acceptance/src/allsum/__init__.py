# SPDX-License-Identifier: MIT
"""The library under test: sums on a device and across ranks, and a compiled sum to check them against."""

import ctypes
import os
from collections.abc import Sequence
from pathlib import Path

import torch
import torch.distributed

__version__ = "1.0.0"

_library = ctypes.CDLL(str(Path(__file__).with_name("reference.so")))
_library.reference_sum.restype = ctypes.c_double
_library.reference_sum.argtypes = [ctypes.POINTER(ctypes.c_double), ctypes.c_size_t]


def device() -> torch.device:
    """This rank's device. It never falls back on the CPU by itself, as that would prove nothing about a GPU."""
    if os.environ.get("DEVICE", "cuda") == "cpu":
        return torch.device("cpu")
    return torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))


def total(values: Sequence[float] | torch.Tensor) -> float:
    """The sum of the values, over all ranks if there is a process group."""
    result = torch.as_tensor(values, dtype=torch.float64, device=device()).sum()
    if torch.distributed.is_initialized():
        torch.distributed.all_reduce(result)
    return result.item()


def reference_total(values: Sequence[float]) -> float:
    return _library.reference_sum((ctypes.c_double * len(values))(*values), len(values))
