"""Tensors' strides, offsets and storage, against NumPy's own."""

import numpy as np
import pytest

from lt_harness.model.tensors import Role, Storage, Tensor

FLOAT = np.dtype("float32")


@pytest.mark.parametrize("index", [np.s_[:], np.s_[1:, ::2], np.s_[2, 1:4, 3:], np.s_[3, 4, 5, ...]])
def test_a_view_lies_where_numpys_does(index):
    whole = np.zeros((4, 5, 6), FLOAT)
    view = whole[index]
    strides = tuple(stride // 4 for stride in view.strides)
    offset = (view.ctypes.data - whole.ctypes.data) // 4
    tensor = Tensor(Storage(whole.ctypes.data, lambda _: None), view.shape, FLOAT, strides, offset)
    assert (tensor.address, tensor.address + 4 * tensor.span) == np.lib.array_utils.byte_bounds(view)


def test_an_empty_tensor_spans_nothing():
    assert Tensor(Storage.without_memory(), (3, 0), FLOAT, (8, 1)).span == 0


def test_reshape_keeps_the_storage_the_offset_and_the_role():
    released = []
    tensor = Tensor(Storage(256, released.append), (12,), FLOAT, (1,), 2, Role.IN).reshape(3, -1)
    assert (tensor.shape, tensor.strides, tensor.address, tensor.role) == ((3, 4), (4, 1), 264, Role.IN)
    assert not released
    del tensor
    assert released == [256]


def test_a_strided_tensor_cannot_be_reshaped():
    with pytest.raises(ValueError, match="strides"):
        Tensor(Storage.without_memory(), (3, 4), FLOAT, (8, 1)).reshape(12)
