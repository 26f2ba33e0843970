"""Two steps of a bfloat16 language model, built on the CPU: transformer.py [--checkpoint] [--7b]"""

import sys

import torch
from torch import nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.checkpoint import checkpoint

VOCABULARY, LENGTH, HEAD = 32000, 4096, 128


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.attention_norm, self.mlp_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.mix = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, x):
        qkv = self.qkv(self.attention_norm(x))
        query, key, value = (part.unflatten(2, (-1, HEAD)).transpose(1, 2) for part in qkv.chunk(3, 2))
        attended = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + self.mix(attended.transpose(1, 2).flatten(2))
        wide = self.up(self.mlp_norm(x))
        return x + self.down(functional.gelu(wide))


class LanguageModel(nn.Module):
    def __init__(self, width, layers):
        super().__init__()
        self.embedding = nn.Embedding(VOCABULARY, width)
        self.blocks = nn.ModuleList(Block(width) for _ in range(layers))
        self.head = nn.Linear(width, VOCABULARY)

    def forward(self, tokens, checkpointed):
        x = self.embedding(tokens)
        for block in self.blocks:
            x = checkpoint(block, x, use_reentrant=False) if checkpointed else block(x)
        return self.head(x)


@sdpa_kernel(SDPBackend.FLASH_ATTENTION)  # as on an A100; newer cards would take cuDNN's
def train(checkpointed=False, width=2048, layers=4, batch=8):
    model = LanguageModel(width, layers).bfloat16().cuda()
    tokens = torch.randint(VOCABULARY, (batch, LENGTH), device="cuda")
    optimiser = torch.optim.AdamW(model.parameters(), fused=True)
    for _ in range(2):
        loss = functional.cross_entropy(model(tokens, checkpointed).flatten(0, 1), tokens.flatten())
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()


if __name__ == "__main__":
    sizes = {"width": 4096, "layers": 34, "batch": 2} if "--7b" in sys.argv else {}
    train("--checkpoint" in sys.argv, **sizes)
