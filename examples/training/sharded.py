"""Two steps of transformer.py's model on many cards: torchrun ... sharded.py [--ddp] [--70b]

FSDP2 shards the model, unless --ddp asks for a copy on each card.
"""

import os
import sys

import torch
import torch.distributed as dist
from torch.distributed.fsdp import fully_shard
from torch.nn import functional
from torch.nn.parallel import DistributedDataParallel
from transformer import LENGTH, VOCABULARY, LanguageModel


def train(copies=False, width=2048, layers=4):
    with torch.device("meta"):
        model = LanguageModel(width, layers).bfloat16()
    if not copies:
        for block in model.blocks:
            fully_shard(block)
        fully_shard(model)
    model.to_empty(device="cuda")
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.02)
    if copies:
        model = DistributedDataParallel(model)
    optimiser = torch.optim.AdamW(model.parameters(), fused=True)
    tokens = torch.randint(VOCABULARY, (1, LENGTH), device="cuda")
    for _ in range(2):
        loss = functional.cross_entropy(model(tokens, checkpointed=True).flatten(0, 1), tokens.flatten())
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()


if __name__ == "__main__":
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group("nccl")
    train("--ddp" in sys.argv, **({"width": 8192, "layers": 86} if "--70b" in sys.argv else {}))
    dist.destroy_process_group()
