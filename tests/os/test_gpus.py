"""Which devices a process sees, against a stand-in for NVML that behaves as its documentation says."""

import sys
from types import SimpleNamespace

import pytest

from proctor._os import gpus, machine


class NVMLError(Exception):
    pass


def fail():
    raise NVMLError


@pytest.fixture
def cards(monkeypatch):
    """Each card is its UUID, None for one that errs, or a list of its places for MIG instances."""
    cards = []
    nvml = SimpleNamespace(
        NVMLError=NVMLError,
        nvmlInit=lambda: None if cards else fail(),
        nvmlShutdown=lambda: None,
        nvmlDeviceGetCount=lambda: len(cards),
        nvmlDeviceGetHandleByIndex=lambda index: cards[index] or fail(),
        nvmlDeviceGetMigMode=lambda card: [1, 1] if isinstance(card, list) else fail(),
        nvmlDeviceGetMaxMigDeviceCount=len,
        nvmlDeviceGetMigDeviceHandleByIndex=lambda card, index: card[index] or fail(),
        nvmlDeviceGetUUID=lambda device: device.encode(),  # as the bindings before 11.5 give it
        nvmlDeviceGetName=lambda device: b"A100",
    )
    monkeypatch.setitem(sys.modules, "pynvml", nvml)
    monkeypatch.setattr(machine, "amd_gpus", list)
    return cards


@pytest.mark.parametrize(
    ("listed", "seen"),
    [
        (None, ["0", "1"]),
        ("", []),
        ("1,0", ["1", "0"]),
        ("0,-1,1", ["0"]),
        ("2,0", []),
        ("GPU-b", ["GPU-b"]),
        ("GPU-", []),
    ],
)
def test_the_variable_is_read_as_cuda_reads_it(cards, listed, seen):
    cards += ["GPU-aaa", "GPU-bbb"]
    assert gpus.visible_ids({} if listed is None else {"CUDA_VISIBLE_DEVICES": listed}) == seen


def test_an_index_means_the_same_card_to_cuda():
    assert gpus.variables(["1"], {}) == {"CUDA_VISIBLE_DEVICES": "1", "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}


def test_mig_instances_count_and_go_by_their_uuids(cards):
    cards += [["MIG-one", None, "MIG-two"], "GPU-whole"]
    assert gpus.visible_ids({}) == ["MIG-one", "MIG-two", "GPU-whole"]


def test_a_card_that_errs_costs_no_other(cards):
    cards += [None, "GPU-good"]
    assert [(gpu.id, gpu.name) for gpu in gpus.visible_gpus({})] == [("GPU-good", "A100")]


@pytest.mark.parametrize(
    ("env", "seen"),
    [
        ({}, ["a", "b", "c"]),
        ({"CUDA_VISIBLE_DEVICES": "2"}, ["c"]),
        ({"HIP_VISIBLE_DEVICES": "1", "CUDA_VISIBLE_DEVICES": "2"}, ["b"]),
        ({"ROCR_VISIBLE_DEVICES": "1,2", "HIP_VISIBLE_DEVICES": "1"}, ["c"]),
    ],
)
def test_amds_variables(cards, monkeypatch, env, seen):
    monkeypatch.setattr(machine, "amd_gpus", lambda: ["a", "b", "c"])
    assert [gpu.name for gpu in gpus.visible_gpus(env)] == seen
