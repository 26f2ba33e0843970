import torch

x = torch.randn(2**28, device="cuda")
count = (x > 0).sum()
