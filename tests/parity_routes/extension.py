"""Copied beside the generated tests. It makes each launch's tensors with PyTorch, and calls its launcher."""

import ctypes
import json
from pathlib import Path

import torch
from torch.utils.cpp_extension import load

HERE = Path(__file__).parent
LAUNCHES = json.loads((HERE / "launches.json").read_text())
LIBRARY = ctypes.CDLL(load("parity", [str(HERE / "extension.cu")], is_python_module=False))


def make_tensor(described):
    dtype, count = getattr(torch, described["dtype"]), described["count"]
    match described["start"]:
        case "blank":
            return torch.empty(count, dtype=dtype, device="cuda")
        case "zeros":
            return torch.zeros(count, dtype=dtype, device="cuda")
        case "full":
            return torch.full((count,), described["fill"], dtype=dtype, device="cuda")
        case "values":
            return torch.frombuffer(bytearray(Path(described["file"]).read_bytes()), dtype=dtype).cuda()
    if dtype.is_floating_point:
        return torch.empty(count, dtype=dtype, device="cuda").uniform_(*described["range"])
    return torch.randint(*described["range"], (count,), dtype=dtype, device="cuda")


def run(case):
    for number, described in enumerate(LAUNCHES[case]):
        tensors = list(map(make_tensor, described))
        addresses = (ctypes.c_void_p * len(tensors))(*(tensor.data_ptr() for tensor in tensors))
        LIBRARY[f"launch_{case}_{number}"](addresses)
