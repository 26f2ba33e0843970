"""What `torch.cuda` and its neighbours answer on the virtual GPU.

Most of `torch.cuda` is Python over `torch._C._cuda_*`, so those are what is replaced. A CPU build lacks them, and a
CUDA build's would call the driver.
"""

import types
import uuid
from collections.abc import Callable
from typing import Any

import torch

from lt_harness.model.cards import REGISTERS_PER_MULTIPROCESSOR, WARP_SIZE
from lt_harness.model.launches import SHARED_LIMIT
from lt_harness.verdicts.doubts import DoubtKind
from lt_harness.virtual import patches
from lt_harness.virtual.gpu import CARD, the_gpu
from lt_harness.virtual.pytorch import memory_api
from lt_harness.virtual.pytorch.operators import refuse
from lt_harness.virtual.pytorch.special import new_storage, resize_storage
from lt_harness.virtual.pytorch.values import CUDA, is_made_up
from lt_harness.virtual.timings import made_up_milliseconds

_CUDA_VERSION = "12.8"  # for a CPU build, which has none; the stand-in toolkit says the same
_IS_CPU_BUILD = torch.version.cuda is None


class _DeviceProperties(types.SimpleNamespace):
    """Dynamo knows these for a constant by their class."""

    __hash__ = object.__hash__  # type: ignore[assignment]


_PROPERTIES = _DeviceProperties(
    name=CARD.name,
    gcnArchName=CARD.name,
    major=CARD.capability[0],
    minor=CARD.capability[1],
    total_memory=CARD.memory_bytes,
    multi_processor_count=CARD.multiprocessors,
    max_threads_per_multi_processor=CARD.threads_per_multiprocessor,
    max_threads_per_block=1024,
    regs_per_multiprocessor=REGISTERS_PER_MULTIPROCESSOR,
    warp_size=WARP_SIZE,
    shared_memory_per_block=SHARED_LIMIT,
    shared_memory_per_block_optin=CARD.shared_bytes_opt_in,
    shared_memory_per_multiprocessor=CARD.shared_bytes_per_multiprocessor,
    L2_cache_size=CARD.l2_cache_bytes,
    clock_rate=1000 * CARD.clock_mhz,  # in kHz, like the next
    memory_clock_rate=1000 * CARD.memory_clock_mhz,
    memory_bus_width=CARD.memory_bus_bits,
    is_integrated=0,
    is_multi_gpu_board=0,
    uuid=uuid.UUID(int=0),
    pci_bus_id=0,
    pci_device_id=0,
    pci_domain_id=0,
)
_DOING_NOTHING = [
    "_cuda_init",
    "_cuda_synchronize",
    "_cuda_ipc_collect",
    "_cuda_sleep",
    "_cuda_set_sync_debug_mode",
    "_cuda_clearCublasWorkspaces",
]


class Stream(torch.Stream):  # type: ignore[misc]
    def __new__(cls, device: Any = None, priority: int = 0, **identity: int) -> Any:
        return super().__new__(cls, **identity) if identity else super().__new__(cls, CUDA, priority=priority)

    @property
    def cuda_stream(self) -> int:
        return int(self.stream_id)

    def record_event(self, event: "CudaEvent | None" = None) -> "CudaEvent":
        return event or CudaEvent()

    def wait_event(self, event: "CudaEvent") -> None:
        """Every event has already happened."""

    @staticmethod
    def priority_range() -> tuple[int, int]:
        return 0, -3


class ExternalStream(Stream):
    def __new__(cls, stream_ptr: int, device: Any = None) -> Any:
        return super().__new__(
            cls, **dict(zip(("stream_id", "device_index", "device_type"), _identity(stream_ptr), strict=True))
        )


class _LegacyTensorType(type):
    """Stands for `torch.cuda.FloatTensor` and its like, which a CPU build refuses to call."""

    dtype: torch.dtype
    is_cuda = True

    def __call__(cls, *args: Any) -> Any:
        return getattr(torch, cls.__name__.rpartition(".")[2])(*args).cuda()

    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, torch.Tensor) and value.is_cuda and value.dtype == cls.dtype


class CudaEvent(torch.Event):  # type: ignore[misc]
    cuda_event = 0

    def __new__(cls, enable_timing: bool = False, *flags: bool, **named_flags: bool) -> Any:
        return super().__new__(cls, CUDA, enable_timing=enable_timing)

    def elapsed_time(self, end: "CudaEvent") -> float:
        return made_up_milliseconds("the time between two events")


def install() -> None:
    _replace_bindings()
    memory_api.install(_IS_CPU_BUILD)
    _replace_cuda_functions()
    _replace_storage_methods()
    patches.wrap("torch._tensor_str._tensor_str", _print_if_real)


def _replace_bindings() -> None:
    # Each needs a function of its own: torch._dynamo refuses to start if two of its names are one object.
    bindings: dict[str, Callable[..., Any]] = {name: lambda *args: None for name in _DOING_NOTHING}
    bindings |= {
        "_cuda_getDeviceCount": lambda: 1,
        "_cuda_getDevice": lambda: 0,
        "_cuda_setDevice": lambda index: _exchange_device(index),
        "_cuda_exchangeDevice": lambda index: _exchange_device(index),
        "_cuda_maybeExchangeDevice": lambda index: _exchange_device(index),
        "_cuda_hasPrimaryContext": lambda index: True,
        "_cuda_canDeviceAccessPeer": lambda index, peer: False,
        "_cuda_getArchFlags": lambda: "sm_{}{}".format(*CARD.capability),
        "_cuda_getCompiledVersion": lambda: _version_number(torch.version.cuda),
        "_is_flash_attention_available": lambda: True,
        "_cuda_get_sync_debug_mode": lambda: 0,
        "_cuda_isCurrentStreamCapturing": lambda: False,
        "_cuda_getCurrentStream": lambda index: _identity(torch.accelerator.current_stream().stream_id),
        "_cuda_getCurrentRawStream": lambda index: torch.accelerator.current_stream().stream_id,
        "_cuda_getDefaultStream": lambda index: _identity(0),
        "_cuda_setStream": lambda **identity: torch.accelerator.set_stream(Stream(**identity)),
    }
    patches.replace({f"torch._C.{name}": each for name, each in bindings.items()}, may_be_absent=_IS_CPU_BUILD)


def _replace_cuda_functions() -> None:
    # A CUDA build makes this only as it starts the driver.
    patches.replace({"torch.cuda._get_device_properties": lambda index: _PROPERTIES}, may_be_absent=True)
    patches.replace(
        {
            "torch.cuda._CudaDeviceProperties": _DeviceProperties,
            "torch.cuda._initialized": True,
            "torch.cuda._cached_device_count": 1,
            "torch.cuda._is_in_bad_fork": lambda: False,
            "torch.cuda._nvml_based_avail": lambda: False,
            "torch.cuda._exchange_device": torch._C._cuda_exchangeDevice,
            "torch.cuda._maybe_exchange_device": torch._C._cuda_maybeExchangeDevice,
            "torch.cuda._cudart": types.SimpleNamespace(
                cudaMemGetInfo=lambda index: memory_api.free_and_total(),
                cudaProfilerStart=lambda: 0,
                cudaProfilerStop=lambda: 0,
                cudaError=types.SimpleNamespace(success=0),
            ),
            "torch.cuda.default_generators": (torch.Generator(CUDA),),
            "torch.cuda.Stream": Stream,
            "torch.cuda.streams.Stream": Stream,
            "torch.cuda.Event": CudaEvent,
            "torch.cuda.streams.Event": CudaEvent,
            "torch.cuda.ExternalStream": ExternalStream,
            "torch.cuda.streams.ExternalStream": ExternalStream,
            "torch.cuda.graphs._cuda_isCurrentStreamCapturing": torch._C._cuda_isCurrentStreamCapturing,
            "torch.cuda.CUDAGraph.__new__": lambda *args, **options: refuse("CUDA graphs"),
            "torch.cuda.nvtx._nvtx": types.SimpleNamespace(
                **{name: lambda *args: 0 for name in ("rangePushA", "rangePop", "rangeStartA", "rangeEnd", "markA")}
            ),
            "torch.backends.cuda.is_built": lambda: True,
            "torch.backends.cudnn.version": lambda: None,
            "torch.backends.cudnn.is_acceptable": lambda tensor: False,
            "torch.version.cuda": torch.version.cuda or _CUDA_VERSION,
        }
    )
    if _IS_CPU_BUILD:
        for kind in ("BFloat16", "Bool", "Byte", "Char", "Double", "Float", "Half", "Int", "Long", "Short"):
            name = f"torch.cuda.{kind}Tensor"
            patches.replace({name: _LegacyTensorType(name, (), {"dtype": patches.find(name).dtype})})


def _replace_storage_methods() -> None:
    """These two go straight to CUDA's own allocator."""
    base = patches.find("torch._C.StorageBase")

    def new(cls: type, *args: Any, **options: Any) -> Any:
        device = options.get("device")
        if device is None or torch.device(device).type != "cuda":
            return base.__new__(cls, *args, **options)
        if not args or isinstance(args[0], int):
            return new_storage(args[0] if args else 0)
        return torch.tensor(args[0], dtype=torch.uint8, device=CUDA).untyped_storage()

    def resize(storage: torch.UntypedStorage, nbytes: int) -> torch.UntypedStorage:
        if storage.device.type != "cuda":
            return base.resize_(storage, nbytes)
        resize_storage(storage, nbytes)
        return storage

    patches.replace({"torch.UntypedStorage.__new__": staticmethod(new), "torch.UntypedStorage.resize_": resize})


def _print_if_real(print_values: Callable[..., str], tensor: torch.Tensor, indent: int) -> str:
    if not is_made_up(tensor):
        return print_values(tensor, indent)
    the_gpu().made_up("printing", DoubtKind.MADE_UP_READ)
    return f"<values not computed on the virtual GPU, size {tuple(tensor.shape)}>"


def _exchange_device(index: int) -> int:
    if index > 0:
        the_gpu().note_second_gpu()
        raise RuntimeError("CUDA error: invalid device ordinal; the virtual GPU is cuda:0 alone")
    return index


def _version_number(version: str) -> int:
    major, minor = map(int, version.split(".")[:2])
    return 1000 * major + 10 * minor


def _identity(stream_id: int) -> tuple[int, int, int]:
    return stream_id, 0, int(torch._C._autograd.DeviceType.CUDA)
