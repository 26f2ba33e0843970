"""Tests often make a tensor or a module on the host and then move it. At a grown size, that would fill the host."""

from collections.abc import Callable
from typing import Any

import torch

from lt_harness.units import MIB
from lt_harness.virtual.pytorch.operators import META
from lt_harness.virtual.pytorch.values import CUDA

_LARGEST_ON_HOST = 4 * MIB
_FACTORIES = {
    getattr(torch, name)
    for name in ("empty", "zeros", "ones", "full", "eye", "arange", "linspace", "rand", "randn", "randint", "randperm")
}


class LargeTensorsOnDevice(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Within this mode, a large tensor for which no device is named is made on the virtual GPU."""

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        options = kwargs or {}
        if function in _FACTORIES and options.get("device") is None and options.get("out") is None:
            plain = {name: value for name, value in options.items() if name not in ("generator", "pin_memory")}
            if function(*args, **plain | {"device": META}).nbytes > _LARGEST_ON_HOST:
                options = plain | {"device": CUDA}
        return function(*args, **options)
