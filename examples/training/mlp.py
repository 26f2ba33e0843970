"""Two steps of a float32 MLP with dropout, and AdamW over lists of tensors."""

import torch
from torch import nn

BATCH, WIDTH, CLASSES, LAYERS = 65536, 8192, 1024, 4


def train():
    with torch.device("cuda"):
        hidden = [part for _ in range(LAYERS) for part in (nn.Linear(WIDTH, WIDTH), nn.GELU(), nn.Dropout(0.1))]
        model = nn.Sequential(*hidden, nn.Linear(WIDTH, CLASSES))
        inputs, labels = torch.randn(BATCH, WIDTH), torch.randint(CLASSES, (BATCH,))
    optimiser = torch.optim.AdamW(model.parameters())
    for _ in range(2):
        nn.functional.cross_entropy(model(inputs), labels).backward()
        optimiser.step()
        optimiser.zero_grad()


if __name__ == "__main__":
    train()
