"""Makes the virtual GPU PyTorch's `cuda` device, by giving every ATen operator a kernel for it."""

import ctypes
import functools
from typing import Any

import numpy as np
import torch

from lt_harness.measure.modelled_card import CardIsFull
from lt_harness.virtual import patches
from lt_harness.virtual.gpu import the_gpu
from lt_harness.virtual.memory import OutOfAddresses
from lt_harness.virtual.profiling import the_profiler
from lt_harness.virtual.pytorch import (
    attention,
    attention_choice,
    convolutions,
    counting,
    cuda_api,
    finite_guards,
    memory_api,
    ranks,
    special,
)
from lt_harness.virtual.pytorch.checked_attention import checked_attention
from lt_harness.virtual.pytorch.operators import operator_named
from lt_harness.virtual.pytorch.shim import Reserve, shim

_IN_THE_SHIM = {"aten::empty.memory_format", "aten::empty_strided"}
# Their CPU kernels only work on sizes and strides.
_VIEWS = {
    f"aten::{name}"
    for name in [
        "as_strided",
        "view",
        "_reshape_alias",
        "unfold",
        "view_as_real",
        "view_as_complex",
        "is_set_to",
        "set_.source_Storage",
        "set_.source_Storage_storage_offset",
        "set_.source_Tensor",
    ]
}
# These are composite, but choose among kernels of their own by device.
_NOT_TO_DECOMPOSE = {"aten::convolution", "aten::convolution_backward"}
# The private names that this package calls, as opposed to those that it replaces.
_CALLED = [
    "torch._C._AutoDispatchBelowADInplaceOrView",
    "torch._C._ExcludeDispatchKeyGuard",
    "torch._C._autograd.DeviceType",
    "torch._C._construct_storage_from_data_pointer",
    "torch._C._dispatch_get_all_op_names",
    "torch._C._dispatch_has_computed_kernel_for_dispatch_key",
    "torch._C._dispatch_keys",
    "torch._C._has_storage",
    "torch._C._set_conj",
    "torch._C._set_multithreading_enabled",
    "torch._C._set_neg",
    "torch._C._should_allow_numbers_as_tensors",
    "torch._C.DisableTorchFunction",
]

_library = torch.library.Library("aten", "IMPL")  # its kernels last as long as it does
_CPU_AUTOCAST = torch._C.DispatchKeySet(torch._C.DispatchKey.AutocastCPU)


def install() -> None:
    patches.require(*_CALLED)
    special.KERNELS.update(attention.KERNELS | convolutions.KERNELS)
    special.COMPOSITES["aten::scaled_dot_product_attention"] = checked_attention
    attention_choice.prefer_as_the_card_does()
    if profiler := the_profiler():
        counting.install(profiler)
    shim().lt_silence_warnings(True)
    shim().lt_install_device(_reserve_callback, _second_gpu_callback)
    _register_kernels()
    shim().lt_silence_warnings(False)
    cuda_api.install()
    ranks.install()
    if profiler:
        counting.follow_cuda_functions(profiler)
    # Backward then runs in the thread that calls it, so a finding there can name the line that did.
    torch._C._set_multithreading_enabled(False)


def _reserve(nbytes: int, kind: bytes, itemsize: int) -> int | None:
    memory_api.free_dead_tensors()
    try:
        allocation = the_gpu().memory.allocate(nbytes)
    except OutOfAddresses as error:
        the_gpu().unsupported(f"an allocation this large: {error}")
        shim().lt_refuse(f"the virtual GPU cannot reserve {nbytes} bytes".encode())
        return None
    except CardIsFull:
        shim().lt_refuse(memory_api.out_of_memory_message(nbytes).encode())
        return None
    allocation.dtype = np.dtype(f"{kind.decode()}{itemsize}")
    return allocation.address


# C++ keeps only their addresses.
_reserve_callback = Reserve(_reserve)
_second_gpu_callback = ctypes.CFUNCTYPE(None)(lambda: the_gpu().note_second_gpu())


def _register_kernels() -> None:
    cpu, cuda, explicit, implicit = (
        set(torch._C._dispatch_get_registrations_for_dispatch_key(key))
        for key in ("CPU", "CUDA", "CompositeExplicitAutograd", "CompositeImplicitAutograd")
    )
    explicit.update(torch._C._dispatch_get_registrations_for_dispatch_key("CompositeExplicitAutogradNonFunctional"))
    for name in torch._C._dispatch_get_all_op_names():
        if not name.startswith("aten::") or name in _IN_THE_SHIM or name in special.COMPOSITES:
            continue
        is_composite = name not in cpu and name not in _NOT_TO_DECOMPOSE and (name in explicit or name in implicit)
        if name in special.KERNELS or not (is_composite or name in _VIEWS):
            _library.m.impl(name, "CUDA", functools.partial(_call, name), False)
        elif name in implicit and name in cuda:
            _register_above_autograd(name, functools.partial(_decompose, name))
        elif name in _VIEWS or name in cuda:
            shim().lt_use_cpu_kernel(name.encode())
    for name, kernel in special.COMPOSITES.items():
        _register_above_autograd(name, kernel)


def _register_above_autograd(name: str, kernel: Any) -> None:
    for key in ("AutogradCUDA", "CUDA"):
        _library.m.impl(name, key, kernel, False)


def _decompose(name: str, /, *args: Any, **kwargs: Any) -> Any:
    return operator_named(name).op._op_dk(torch._C.DispatchKey.CompositeImplicitAutograd, *args, **kwargs)


def _call(name: str, /, *args: Any, **kwargs: Any) -> Any:
    # The program's modes, such as its default device, are not for the work that stands in for a kernel.
    with (
        torch._C.DisableTorchFunction(),
        torch._C._AutoDispatchBelowADInplaceOrView(),
        torch._C._ExcludeDispatchKeyGuard(_CPU_AUTOCAST),
    ):
        if (profiler := the_profiler()) and not profiler.is_compiling():
            return counting.counted(profiler, _serve, name, *args, **kwargs)
        return _serve(name, *args, **kwargs)


def _serve(name: str, /, *args: Any, **kwargs: Any) -> Any:
    is_assumed = finite_guards.weigh_inputs(name, args, kwargs)
    if name in special.KERNELS:
        result = special.KERNELS[name](*args, **kwargs)
    else:
        operator = operator_named(name)
        result = operator.serve(operator.named(args, kwargs))
    return finite_guards.assume(result) if is_assumed else result
