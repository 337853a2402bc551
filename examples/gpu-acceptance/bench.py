# SPDX-License-Identifier: MIT
"""Times `allsum.total`, and writes the figures in a versioned format."""

import argparse
import json
import timeit
from pathlib import Path

import allsum
import torch

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--json", type=Path, required=True)
target = parser.parse_args().json

values = torch.ones(1_000_000, dtype=torch.float64, device=allsum.device())
allsum.total(values)  # the first call pays for starting the device
result = {
    "schema": "allsum.bench/1",
    "allsum": allsum.__version__,
    "torch": torch.__version__,
    "device": str(values.device),
    "values": len(values),
    "seconds": timeit.repeat(lambda: allsum.total(values), number=1, repeat=5),
}
target.parent.mkdir(parents=True, exist_ok=True)
target.write_text(json.dumps(result, indent=2) + "\n")
print(f"best of 5 on {values.device}: {min(result['seconds']) * 1000:.2f} ms")
