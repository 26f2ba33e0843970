"""What CUDA's kernels for PyTorch's operators allocate on the way, after their sources in aten/src/ATen/native.

A rule is a generator. It takes what comes before the results, yields for the operator to run, is sent the results, and
takes what comes after. All is freed as it ends. A rule serves every overload of its operators, also those in place.
"""

import math
from collections.abc import Callable, Generator
from typing import Any

import torch

from lt_harness.virtual.gpu import CARD
from lt_harness.virtual.pytorch.operators import HALVES
from lt_harness.virtual.pytorch.ranges import Arguments, tensors_in
from lt_harness.virtual.pytorch.reductions import reduction_scratch
from lt_harness.virtual.pytorch.scratch import Scratch
from lt_harness.virtual.pytorch.values import is_made_up, is_small, on_host

Steps = Generator[None, Any, None]
Rule = Callable[[Scratch, Arguments], Steps]
RULES: dict[str, Rule] = {}

_INDEX = 8  # the bytes of an int64
_MASKS = (torch.bool, torch.uint8)
_LONGEST_ROW_SORTED_IN_PLACE = 4096
_MOST_INDICES_WITHOUT_SORTING = 3072


def rule_for(*names: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(names, rule))
        return rule

    return register


def layout_of(tensor: torch.Tensor) -> torch.memory_format:
    """PyTorch's `suggest_memory_format`: channels come last if the strides rise in that order."""
    layout = {4: torch.channels_last, 5: torch.channels_last_3d}.get(tensor.dim())
    least = tensor.stride(1) if layout else 0
    if not least:
        return torch.contiguous_format
    for dim in (1, *range(tensor.dim() - 1, 1, -1), 0):
        if not tensor.shape[dim] or tensor.stride(dim) < least or (dim == 0 and least == tensor.stride(1)):
            return torch.contiguous_format
        least = tensor.stride(dim) * tensor.shape[dim]
    return layout


def sum_bytes(dtype: torch.dtype) -> int:
    return 4 if dtype in HALVES else int(dtype.itemsize)


def reduce_over(scratch: Scratch, source: torch.Tensor, dims: Any, itemsize: int, partial_bytes: int) -> None:
    listed = [dims] if isinstance(dims, int) else dims or range(source.dim())
    for nbytes in reduction_scratch(
        source, {dim % max(1, source.dim()) for dim in listed}, itemsize, partial_bytes, CARD
    ):
        scratch.workspace(nbytes)


@rule_for("sum", "nansum", "prod", "mean", "linalg_vector_norm", "norm")
def _sum(scratch: Scratch, call: Arguments) -> Steps:
    """The input is first copied in the result's dtype, unless it goes from halves to floats."""
    source, result = call["self"], (yield)
    is_widened_in_kernel = (source.dtype in HALVES and result.dtype == torch.float32) or source.is_complex()
    is_copied = source.dtype != result.dtype and not is_widened_in_kernel
    if is_copied:
        scratch.temporary(source.numel() * result.element_size())
    reduce_over(
        scratch, source, call.get("dim"), (result if is_copied else source).element_size(), sum_bytes(result.dtype)
    )


def _reduction_keeping(partial_bytes: Callable[[torch.dtype], int]) -> Rule:
    def rule(scratch: Scratch, call: Arguments) -> Steps:
        yield
        if "other" not in call:
            source = call["self"]
            reduce_over(scratch, source, call.get("dim"), source.element_size(), partial_bytes(source.dtype))

    return rule


rule_for("amax", "amin")(_reduction_keeping(lambda dtype: dtype.itemsize))
rule_for("max", "min", "argmax", "argmin")(_reduction_keeping(lambda dtype: 2 * _INDEX))
rule_for("var", "std", "var_mean", "std_mean")(_reduction_keeping(lambda dtype: 4 * sum_bytes(dtype)))


@rule_for("count_nonzero")
def _count_nonzero(scratch: Scratch, call: Arguments) -> Steps:
    source = call["self"]
    scratch.temporary(0 if source.dtype == torch.bool else source.numel())
    yield
    scratch.temporary(_INDEX * source.numel())


@rule_for("cumsum", "cumprod")
def _scan(scratch: Scratch, call: Arguments) -> Steps:
    source, result = call["self"], (yield)
    if source.dtype != result.dtype:
        scratch.temporary(result.nbytes)
    if not source.is_contiguous() and (source.dtype == result.dtype or _is_dense(source)):
        scratch.temporary(result.nbytes)


@rule_for("mse_loss", "smooth_l1_loss")
def _elementwise_loss(scratch: Scratch, call: Arguments) -> Steps:
    """A reduced result is made at full size and shrunk, and the losses then go into another such tensor."""
    result = yield
    if call["reduction"]:
        nbytes = torch.broadcast_tensors(call["self"], call["target"])[0].numel() * result.element_size()
        scratch.enlarge(result, nbytes)
        scratch.temporary(nbytes)


@rule_for("binary_cross_entropy")
def _binary_cross_entropy(scratch: Scratch, call: Arguments) -> Steps:
    scratch.enlarge((yield), call["self"].nbytes)


@rule_for("huber_loss")
def _huber_loss(scratch: Scratch, call: Arguments) -> Steps:
    scratch.temporary(call["self"].nbytes if call["reduction"] else 0)
    yield


@rule_for("_softmax_backward_data")
def _softmax_backward(scratch: Scratch, call: Arguments) -> Steps:
    yield
    gradient = call["grad_output"]
    scratch.temporary(gradient.nbytes)  # the gradient times the output, which keeps the gradient's order of axes
    if not gradient.is_contiguous() and _is_dense(gradient):
        scratch.temporary(gradient.nbytes)


@rule_for("_softmax", "_log_softmax", "_log_softmax_backward_data", "searchsorted", "bucketize", "roll")
def _contiguous_after_result(scratch: Scratch, call: Arguments) -> Steps:
    yield
    scratch.contiguous(*tensors_in(value for name, value in call.items() if name != "out"))


@rule_for(
    *("nonzero", "nll_loss_forward", "nll_loss2d_forward", "nll_loss2d_backward", "im2col", "col2im", "_embedding_bag"),
    *("native_layer_norm", "native_layer_norm_backward", "_fused_rms_norm", "_fused_rms_norm_backward"),
    *(
        f"{kind}_pad{rank}d{way}"
        for kind in ("reflection", "replication")
        for rank in "123"
        for way in ("", "_backward")
    ),
)
def _contiguous_inputs(scratch: Scratch, call: Arguments) -> Steps:
    scratch.contiguous(*tensors_in(call.values()))
    yield


_ON_IMAGES = ["max_pool2d_with_indices", "max_pool3d_with_indices", "avg_pool2d", "avg_pool3d", "_adaptive_avg_pool2d"]
_ON_IMAGES += ["adaptive_max_pool2d", "upsample_nearest2d", "upsample_nearest3d", "upsample_bilinear2d"]


@rule_for(*(name + way for name in (*_ON_IMAGES, "native_batch_norm") for way in ("", "_backward")))
def _in_the_images_layout(scratch: Scratch, call: Arguments) -> Steps:
    gradient = call.get("grad_output", call.get("grad_out"))
    image = call.get("self", call.get("input", gradient))
    scratch.contiguous(image, None if gradient is image else gradient, layout=layout_of(image))
    yield


@rule_for("native_group_norm")
def _group_norm(scratch: Scratch, call: Arguments) -> Steps:
    yield
    if call["HxW"] > 1 and (call["weight"] is not None or call["bias"] is not None):
        scratch.temporary(*[call["N"] * call["C"] * sum_bytes(call["input"].dtype)] * 2)


@rule_for("native_group_norm_backward")
def _group_norm_backward(scratch: Scratch, call: Arguments) -> Steps:
    yield
    each = call["N"] * sum_bytes(call["input"].dtype)
    scratch.temporary(*[each * call["C"]] * 3, *[each * call["group"]] * 2)


def _sort_rows(scratch: Scratch, count: int, row: int, key: int) -> None:
    """Sort `count` keys, each of `key` bytes, in rows. CUB's radix sort takes a second buffer for keys and values."""
    if row <= _LONGEST_ROW_SORTED_IN_PLACE:
        return
    count = min(count, 2**31 - 1) // row * row or row
    if count == row or row >= 1_000_000:  # one row at a time
        scratch.temporary(_INDEX * row, (key + _INDEX) * row)
    elif count // row < 128:  # all together, and then by row
        scratch.temporary(_INDEX * count, _INDEX * count, key * count, (key + _INDEX) * count)
    else:
        scratch.temporary(_INDEX * count, (key + _INDEX) * count)


@rule_for("sort")
def _sort(scratch: Scratch, call: Arguments) -> Steps:
    yield
    source, dim = call["self"], call["dim"]
    if source.dim() and source.shape[dim] > _LONGEST_ROW_SORTED_IN_PLACE:
        if source.stride(dim) != 1 or not _is_dense(source):
            scratch.temporary(source.nbytes)
        if source.stride(dim) != 1:  # the results are made row by row too, and copied back
            scratch.temporary(source.nbytes, _INDEX * source.numel())
        _sort_rows(scratch, source.numel(), source.shape[dim], source.element_size())


@rule_for("topk")
def _topk(scratch: Scratch, call: Arguments) -> Steps:
    values, indices = yield
    scratch.contiguous(call["self"])
    if call["sorted"] and call["k"] > _LONGEST_ROW_SORTED_IN_PLACE:
        scratch.temporary(indices.nbytes, values.nbytes)
        _sort_rows(scratch, values.numel(), call["k"], values.element_size())


@rule_for("_unique", "_unique2")
def _unique(scratch: Scratch, call: Arguments) -> Steps:
    source = call["self"]
    scratch.contiguous(source)
    positions = _INDEX * source.numel() if call["return_inverse"] else 0
    scratch.temporary(source.nbytes, positions)
    sorted_copy = scratch.count
    scratch.temporary(positions, source.nbytes + positions)
    scratch.release(keep=sorted_copy)
    values, *_ = yield
    scratch.enlarge(values, source.nbytes)
    scratch.temporary(positions, positions)


@rule_for("median", "nanmedian")
def _median(scratch: Scratch, call: Arguments) -> Steps:
    source = call["self"]
    if "dim" not in call:
        scratch.temporary(source.nbytes, _INDEX * source.numel())
        _sort_rows(scratch, source.numel(), source.numel(), source.element_size())
    yield


@rule_for("randperm")
def _randperm(scratch: Scratch, call: Arguments) -> Steps:
    result = yield
    keys = result.numel() * (4 if result.numel() < 30_000 else 8)  # enough bits that two are seldom equal
    scratch.temporary(result.nbytes, keys, keys, keys + result.nbytes)


@rule_for("multinomial")
def _multinomial(scratch: Scratch, call: Arguments) -> Steps:
    yield
    is_by_sums = call["replacement"] and call["num_samples"] > 1
    scratch.temporary(*[call["self"].nbytes] * (3 if is_by_sums else 1))


@rule_for("embedding_dense_backward")
def _embedding_backward(scratch: Scratch, call: Arguments) -> Steps:
    """Many indices are sorted, and each run of ten equal ones is summed into a row of its own."""
    gradient, indices, rows = call["grad_output"], call["indices"], call["num_weights"]
    scratch.contiguous(indices, gradient)
    is_sorted = indices.numel() > _MOST_INDICES_WITHOUT_SORTING or call["scale_grad_by_freq"]
    if is_sorted:
        scratch.temporary(indices.nbytes, indices.nbytes)
    yield
    if is_sorted:
        runs, size = min(indices.numel(), rows), indices.element_size()
        partial_sums = indices.numel() // 10 + runs
        scratch.temporary(indices.nbytes, runs * size, runs * size, partial_sums * size)
        scratch.temporary(partial_sums * gradient.shape[-1] * sum_bytes(gradient.dtype))


@rule_for("index")
def _index(scratch: Scratch, call: Arguments) -> Steps:
    indices = [each for each in tensors_in(call["indices"]) if each.dtype not in _MASKS]
    scratch.temporary(*(_INDEX * each.numel() for each in indices if each.dtype != torch.int64 or not each.is_cuda))
    if len(indices) > 1:  # the kernel wants them all to have the same strides
        expanded = torch.broadcast_tensors(*indices)
        if len({each.stride() for each in expanded}) > 1:
            scratch.temporary(*(_INDEX * each.numel() for each in expanded if not each.is_contiguous()))
    yield


@rule_for("masked_select")
def _masked_select(scratch: Scratch, call: Arguments) -> Steps:
    result = yield
    scratch.temporary(_INDEX * result.numel() * max(call["self"].dim(), call["mask"].dim()))


@rule_for("masked_scatter")
def _masked_scatter(scratch: Scratch, call: Arguments) -> Steps:
    scratch.contiguous(call["mask"].expand(call["self"].shape))
    scratch.temporary(_INDEX * call["self"].numel())
    scratch.contiguous(call["source"])
    yield


@rule_for("_index_put_impl")
def _index_put(scratch: Scratch, call: Arguments) -> Steps:
    target, values, indices = call["self"], call["values"], tensors_in(call["indices"])
    is_fill = len(indices) == 1 and values.numel() == 1 and not values.is_cuda and not call["accumulate"]
    counts = [each.numel() for each in indices if each.dtype not in _MASKS]
    for mask in [each for each in indices if each.dtype in _MASKS and not is_fill]:  # it becomes positions
        if is_small(mask) and not is_made_up(mask):
            counts.append(int(on_host(mask).count_nonzero()))
        elif len(indices) == 1 and values.dim() == target.dim() - mask.dim() + 1 and len(values) > 1:
            counts.append(len(values))
        else:
            scratch.workspace(0, _INDEX * mask.dim() * mask.numel(), "index_put")
            continue
        scratch.temporary(_INDEX * mask.dim() * counts[-1])
    if call["accumulate"] or torch.are_deterministic_algorithms_enabled():
        positions = _INDEX * max(counts, default=0)
        scratch.contiguous(target, values)
        scratch.temporary(*[positions] * 4, 2 * positions)  # they are sorted, with their order
    yield


@rule_for("copy")
def _copy(scratch: Scratch, call: Arguments) -> Steps:
    """Only dense bytes cross to or from the host. A copy that blocks converts the dtype on the host."""
    target, source = call["self"], call["src"]
    if isinstance(source, torch.Tensor) and source.is_cuda != target.is_cuda:
        on_card = target if target.is_cuda else source
        is_alike = target.stride() == source.stride() and _is_dense(on_card)
        if call["non_blocking"] and target.dtype != source.dtype:
            scratch.temporary(target.numel() * (source if target.is_cuda else target).element_size())
        elif not is_alike:
            scratch.contiguous(on_card)
    yield


def product_seconds(multiplications: int, dtype: torch.dtype, allows_tf32: bool) -> float:
    if dtype == torch.float32:
        rate = CARD.half_flops / 2 if allows_tf32 else CARD.float_flops
    else:
        rate = CARD.float_flops / 2 if dtype.itemsize > 4 else CARD.half_flops
    return 2 * multiplications / rate


def uses_tf32(backend: Any) -> bool:
    """Unlike `allow_tf32`, this may be read whichever of PyTorch's two ways the program set it in."""
    return bool(backend.fp32_precision == "tf32")


@rule_for("mm", "bmm", "addmm", "baddbmm", "addbmm", "addmv", "dot", "_addmm_activation", "_int_mm", "_scaled_mm")
def _product(scratch: Scratch, call: Arguments) -> Steps:
    """cuBLAS takes matrices that are dense along rows or columns. Any other, such as an expanded one, is copied."""
    result = yield
    names = [name for name in ("mat1", "batch1", "mat", "self") if name in call][:1]
    first, second = (
        call[name] for name in names + [name for name in ("mat2", "batch2", "vec", "tensor") if name in call]
    )
    for matrix in (first, second):
        if matrix.dim() > 1 and not matrix.is_contiguous():
            (rows, columns), (down, across) = matrix.shape[-2:], matrix.stride()[-2:]
            if not (
                (down == 1 and (across >= rows or columns == 1)) or (across == 1 and (down >= columns or rows == 1))
            ):
                scratch.temporary(matrix.nbytes)
    if result.numel() and first.numel():
        scratch.use_cublas()
    multiplications = first.numel() * (second.shape[-1] if second.dim() > 1 else 1)
    scratch.arithmetic_seconds = product_seconds(multiplications, first.dtype, uses_tf32(torch.backends.cuda.matmul))


def _workspace_of(library: str, times: int) -> Rule:
    """These libraries size their workspaces by rules that are not public."""

    def rule(scratch: Scratch, call: Arguments) -> Steps:
        results = tensors_in([(yield)])
        largest = max(each.nbytes for each in (*results, *tensors_in(call.values())))
        scratch.workspace(largest, times * largest, library)

    return rule


rule_for("_fft_r2c", "_fft_c2r", "_fft_c2c")(_workspace_of("cuFFT", times=8))
rule_for(
    *("_linalg_eigh", "_linalg_svd", "linalg_qr", "linalg_cholesky_ex", "linalg_lu_factor_ex", "linalg_inv_ex"),
    *("_linalg_solve_ex", "linalg_eig", "linalg_lstsq"),
)(_workspace_of("cuSOLVER", times=6))


def _is_dense(tensor: torch.Tensor) -> bool:
    """Whether its elements fill their span, in some order of its axes."""
    axes = sorted((stride, size) for size, stride in zip(tensor.shape, tensor.stride(), strict=True) if size > 1)
    return all(stride == math.prod(size for _, size in axes[:at]) for at, (stride, _) in enumerate(axes))
