"""Whole networks, as chains. Each name is rebound at once, so that an intermediate is freed when it dies."""

import lt_harness as lt

from .convolution import conv2d, conv2d_backward_data, conv2d_backward_filter
from .elementwise import OPERATORS
from .matmul import matmul
from .normalise import layer_norm, softmax
from .pooling import max_pool2d, max_pool2d_backward
from .take import take
from .topk import topk
from .views import flatten, reshape

_ELEMENTWISE = {operator.name: operator for operator in OPERATORS}
add, relu, relu_backward = _ELEMENTWISE["add"], _ELEMENTWISE["relu"], _ELEMENTWISE["relu_backward"]
PAD, POOL = (2, 2), (2, 2)


@lt.chain
def lenet(dev: lt.Device, images: lt.Tensor, *weights: lt.Tensor) -> lt.Tensor:
    """Class probabilities. `weights` are filters and bias for two convolutions, then matrix and bias for two layers."""
    filters1, bias1, filters2, bias2, hidden, bias3, classes, bias4 = weights
    x = images
    for filters, bias in ((filters1, bias1), (filters2, bias2)):
        x = conv2d(dev, x, filters, pad=PAD)
        x = add(dev, x, bias)
        x = relu(dev, x)
        x = max_pool2d(dev, x, kernel=POOL, stride=POOL)
    x = matmul(dev, flatten(dev, x), hidden)
    x = add(dev, x, bias3)
    x = relu(dev, x)
    x = matmul(dev, x, classes)
    x = add(dev, x, bias4)
    return softmax(dev, x)


@lt.chain
def lenet_backward(dev: lt.Device, images: lt.Tensor, grad: lt.Tensor, *weights: lt.Tensor) -> tuple[lt.Tensor, ...]:
    """The gradients for the images and both layers' filters, from `grad`, that of the second pooling's output."""
    filters1, bias1, filters2, bias2 = weights
    x, layers = images, []
    for filters, bias in ((filters1, bias1), (filters2, bias2)):
        active = relu(dev, add(dev, conv2d(dev, x, filters, pad=PAD), bias))
        layers.append((x, filters, active))
        if len(layers) == 1:  # the gradients do not need the second pooling's output
            x = max_pool2d(dev, active, kernel=POOL, stride=POOL)
    filter_grads: list[lt.Tensor] = []
    while layers:
        x, filters, active = layers.pop()
        grad = max_pool2d_backward(dev, grad, active, kernel=POOL, stride=POOL)
        grad = relu_backward(dev, grad, active)
        del active
        filter_grads.insert(0, conv2d_backward_filter(dev, grad, x, shape=filters.shape, pad=PAD))
        shape = x.shape
        del x
        grad = conv2d_backward_data(dev, grad, filters, shape=shape, pad=PAD)
    return grad, *filter_grads


@lt.chain
def vocabulary(
    dev: lt.Device, tokens: lt.Tensor, embeddings: lt.Tensor, *weights: lt.Tensor, k: int = 5
) -> tuple[lt.Tensor, ...]:
    """The k likeliest words at each place, as BERT predicts them. `weights` are gamma, beta and the decoder."""
    gamma, beta, decoder = weights
    x = take(dev, embeddings, tokens)
    x = layer_norm(dev, x, gamma, beta)
    x = reshape(dev, x, shape=(tokens.size, embeddings.shape[1]))
    x = matmul(dev, x, decoder)
    x = reshape(dev, x, shape=(*tokens.shape, decoder.shape[1]))
    x = softmax(dev, x)
    return topk(dev, x, k=k, ret_typ="both")
