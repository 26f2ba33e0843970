"""Two steps of a convolutional network with batch norm, under autocast."""

import torch
from torch import nn

BATCH, SIDE, CLASSES = 512, 224, 1000


def stage(inputs, outputs):
    return [nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU(), nn.MaxPool2d(2)]


def train():
    stages = [*stage(3, 64), *stage(64, 128), *stage(128, 256)]
    model = nn.Sequential(*stages, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(256, CLASSES)).cuda()
    images = torch.randn(BATCH, 3, SIDE, SIDE, device="cuda")
    labels = torch.randint(CLASSES, (BATCH,), device="cuda")
    optimiser = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    for _ in range(2):
        with torch.autocast("cuda", torch.bfloat16):
            loss = nn.functional.cross_entropy(model(images), labels)
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()


if __name__ == "__main__":
    train()
