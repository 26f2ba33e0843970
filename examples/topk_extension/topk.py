"""An ordinary GPU script. It builds the extension with the index type that it is given, and checks its answer."""

import sys
from pathlib import Path

import torch
from torch.utils.cpp_extension import load

index_type = sys.argv[1]
source = str(Path(__file__).with_name("launcher.cu"))
extension = load(f"topk_{index_type}", [source], extra_cuda_cflags=[f"-DINDEX_TYPE={index_type}_t"])

data = torch.randn(12, 500, device="cuda")
top, indices = extension.small_k(data, 5)
torch.testing.assert_close(top, data.topk(5).values)
