"""The networks of GPUMemNet's and xMem's measurements. Each function trains one, from a row's `configuration`."""

import itertools
import re

import torch
from torch import nn

ACTIVATIONS = {name.lower(): getattr(nn, name) for name in ("ReLU", "ELU", "SELU", "GELU", "PReLU", "Tanh", "Mish")}
ACTIVATIONS |= {"leaky_relu": nn.LeakyReLU, "swish": nn.SiLU, "softplus": nn.Softplus, "identity": nn.Identity}
PERCEPTRON = re.compile(
    r"input:(\d+)_output:(\d+)_depth:(\d+)_arch:(\w+)_batch:(\d+)_act:(\w+)_dropout:[\d.]+_dropout:(\w+)_batchnorm:(\w+)"
)
DATA_SET_ROWS = 4096


def perceptron(configuration):
    width, classes, depth, shape, batch, activation, drops, norms = PERCEPTRON.fullmatch(configuration).groups()
    widths, classes, depth, batch = [int(width)], int(classes), int(depth), int(batch)
    for _ in range(depth + (shape == "bottleneck")):  # which is a pyramid with one more layer
        gradual = widths[-1] - (widths[0] - classes) // depth
        widths.append(max({"uniform": widths[0], "gradual": gradual}.get(shape, widths[-1] // 2), classes))
    layers = []
    for wide, narrow in itertools.pairwise(widths):
        layers += [nn.Linear(wide, narrow), *[nn.BatchNorm1d(narrow)] * (norms == "True"), ACTIVATIONS[activation]()]
        layers += [nn.Dropout(0.3)] * (drops == "True")
    model = nn.Sequential(*layers, nn.Linear(widths[-1], classes), nn.Softmax(1)).cuda()
    model(torch.rand(2, widths[0]).cuda())  # the measured program printed a summary of its layers
    batches = [rows for rows in (batch, batch, DATA_SET_ROWS % batch, batch) if rows > 1]
    train(model, torch.optim.Adam(model.parameters()), [(rows, widths[0]) for rows in batches], classes)


def convolutional(configuration):
    name, optimiser, batch, *_ = configuration.split("_")
    model = CONVOLUTIONAL[name]().cuda()
    train(model, getattr(torch.optim, optimiser)(model.parameters(), lr=0.001), [(int(batch), 3, 86, 86)] * 3, 10)


def train(model, optimiser, shapes, classes):
    for shape in shapes:
        inputs, labels = torch.empty(shape), torch.randint(classes, shape[:1])
        if len(shape) > 2:  # xMem's loop drops the gradients before it moves the batch
            optimiser.zero_grad()
        inputs, labels = inputs.cuda(), labels.cuda()
        optimiser.zero_grad()
        guesses = model(inputs)
        loss = nn.functional.cross_entropy(guesses, labels)
        loss.backward()
        optimiser.step()


class ChannelNorm(nn.LayerNorm):
    def forward(self, x):
        return super().forward(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


class ConvNextBlock(nn.Module):
    def __init__(self, width, kept):
        super().__init__()
        self.gain, self.kept = nn.Parameter(torch.ones(width, 1, 1)), kept
        self.spatial = nn.Conv2d(width, width, 7, padding=3, groups=width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x):
        change = self.gain * self.mlp(self.spatial(x).permute(0, 2, 3, 1)).permute(0, 3, 1, 2)
        if self.kept < 1:
            change = change * x.new_empty(len(x), 1, 1, 1).bernoulli_(self.kept).div_(self.kept)
        return change.add_(x)


def convnext(first_width, depths, dropped):
    kept = iter(torch.linspace(1, 1 - dropped, sum(depths)).tolist())
    layers = [nn.Conv2d(3, first_width, 4, 4), ChannelNorm(first_width)]
    for stage, depth in enumerate(depths):
        width = first_width << stage
        layers += [ConvNextBlock(width, next(kept)) for _ in range(depth)]
        layers += [ChannelNorm(width), nn.Conv2d(width, 2 * width, 2, 2)] if stage < 3 else []
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), ChannelNorm(width), nn.Flatten(), nn.Linear(width, 1000))


def convolution(wide, out, kernel=1, stride=1, groups=1, activation=None):
    layers = [nn.Conv2d(wide, out, kernel, stride, kernel // 2, groups=groups, bias=False), nn.BatchNorm2d(out)]
    return nn.Sequential(*layers, *([activation(inplace=True)] if activation else []))


class Excitation(nn.Module):
    def __init__(self, width):
        super().__init__()
        narrow = max(8, (width // 4 + 4) // 8 * 8)
        narrow += 8 * (narrow < 0.9 * (width // 4))
        layers = [nn.Conv2d(width, narrow, 1), nn.ReLU(), nn.Conv2d(narrow, width, 1), nn.Hardsigmoid()]
        self.scale = nn.Sequential(nn.AdaptiveAvgPool2d(1), *layers)

    def forward(self, x):
        return self.scale(x) * x


class InvertedResidual(nn.Module):
    def __init__(self, width, wide, out, kernel, stride, activation=nn.ReLU, excites=False, in_place=False):
        super().__init__()
        layers = [convolution(width, wide, activation=activation)] * (wide != width)
        layers += [convolution(wide, wide, kernel, stride, wide, activation), *[Excitation(wide)] * excites]
        self.layers = nn.Sequential(*layers, convolution(wide, out))
        self.add = (torch.Tensor.add_ if in_place else torch.add) if stride == 1 and width == out else None

    def forward(self, x):
        return self.add(self.layers(x), x) if self.add else self.layers(x)


class MeanOfPixels(nn.Module):
    def forward(self, x):
        return x.mean([2, 3])


def mnasnet():
    width, layers = 16, [convolution(3, 32, 3, 2, activation=nn.ReLU), InvertedResidual(32, 32, 16, 3, 1)]
    stacks = [
        (24, 3, 2, 3, 3),
        (40, 5, 2, 3, 3),
        (80, 5, 2, 6, 3),
        (96, 3, 1, 6, 2),
        (192, 5, 2, 6, 4),
        (320, 3, 1, 6, 1),
    ]
    for out, kernel, stride, expansion, repeats in stacks:
        for repeat in range(repeats):
            layers.append(InvertedResidual(width, expansion * width, out, kernel, 1 if repeat else stride))
            width = out
    head = [MeanOfPixels(), nn.Dropout(0.2, inplace=True), nn.Linear(1280, 10)]
    return nn.Sequential(*layers, convolution(width, 1280, activation=nn.ReLU), *head)


def mobilenet_v3_large():
    # The kernel, the wide and the last width, whether it has an excitation, and the stride.
    blocks = [(3, 16, 16, 0, 1), (3, 64, 24, 0, 2), (3, 72, 24, 0, 1), (5, 72, 40, 1, 2), *[(5, 120, 40, 1, 1)] * 2]
    blocks += [(3, 240, 80, 0, 2), (3, 200, 80, 0, 1), *[(3, 184, 80, 0, 1)] * 2, (3, 480, 112, 1, 1)]
    blocks += [(3, 672, 112, 1, 1), (5, 672, 160, 1, 2), *[(5, 960, 160, 1, 1)] * 2]
    width, layers = 16, [convolution(3, 16, 3, 2, activation=nn.Hardswish)]
    for position, (kernel, wide, out, excites, stride) in enumerate(blocks):
        activation = nn.ReLU if position < 6 else nn.Hardswish
        layers.append(InvertedResidual(width, wide, out, kernel, stride, activation, excites, in_place=True))
        width = out
    layers += [convolution(width, 960, activation=nn.Hardswish), nn.AdaptiveAvgPool2d(1), nn.Flatten()]
    head = [nn.Linear(960, 1280), nn.Hardswish(inplace=True), nn.Dropout(0.2, inplace=True), nn.Linear(1280, 10)]
    return nn.Sequential(*layers, *head)


CONVOLUTIONAL = {
    "ConvNeXtTiny": lambda: convnext(96, (3, 3, 9, 3), 0.1),
    "ConvNeXtBase": lambda: convnext(128, (3, 3, 27, 3), 0.5),
    "MnasNet": mnasnet,
    "MobeNetV3Large": mobilenet_v3_large,
}
