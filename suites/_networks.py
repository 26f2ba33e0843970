"""Cases for the networks. Weights are scaled so that activations stay near 1, where the tolerance means most."""

import math
from typing import Any

import lt_harness as lt

WORDS, WIDTH, SEQUENCE = 30_522, 768, 512  # BERT base
WIDEST_PER_IMAGE = 32 * 28 * 28


def _weights(shape: tuple[int, ...], terms: int, dtype: str) -> lt.Random:
    bound = math.sqrt(6 / terms)
    return lt.Random(shape, dtype, range=(-bound, bound))


def _convolutions(dtype: str) -> list[lt.Random]:
    return [
        *(_weights((32, 1, 5, 5), 25, dtype), lt.Random((32, 1, 1), dtype)),
        *(_weights((64, 32, 5, 5), 800, dtype), lt.Random((64, 1, 1), dtype)),
    ]


def lenet(label: str, batch: int, dtype: str, **options: Any) -> lt.Case:
    inputs = [lt.Random((batch, 1, 28, 28), dtype), *_convolutions(dtype)]
    inputs += [_weights((3136, 512), 3136, dtype), lt.Random(512, dtype)]
    inputs += [_weights((512, 10), 512, dtype), lt.Random(10, dtype)]
    return lt.Case("lenet", inputs, name=f"lenet-{label}", **options)


def lenet_backward(label: str, batch: int, dtype: str, **options: Any) -> lt.Case:
    bound = batch**-0.25  # the filters' gradient sums over the batch, and must stay within float16
    images, grad = lt.Random((batch, 1, 28, 28), dtype), lt.Random((batch, 64, 7, 7), dtype, range=(-bound, bound))
    return lt.Case("lenet_backward", [images, grad, *_convolutions(dtype)], name=f"lenet_backward-{label}", **options)


def vocabulary(
    label: str, tokens: tuple[int, int], dtype: str, words: int = WORDS, width: int = WIDTH, **options: Any
) -> lt.Case:
    inputs = [lt.Random(tokens, "int32", range=(0, words - 1)), lt.Random((words, width), dtype)]
    inputs += [lt.Random(width, dtype), lt.Random(width, dtype), _weights((width, words), width, dtype)]
    return lt.Case("vocabulary", inputs, name=f"vocabulary-{label}", **options)
