"""Each test has a habit that a grown run has to cope with."""

import unittest

import hypothesis
import hypothesis.strategies as st
import numpy as np
import pytest
import torch
from op import double, double_ref


def ones(rows):
    return torch.ones(rows, 16, device="cuda")


def test_host_tensors(rows=4):
    x = torch.randn(rows, 16, device="cpu")
    assert (double(x.cuda()).cpu() == x * torch.full((16,), 2.0)).all()
    double(x.to("cuda"))


def test_host_product(rows=4):
    double((torch.randn(rows // 2048 + 1, 1) * torch.randn(2048 * 16)).cuda())


def test_numpy(rows=4):
    x = (np.random.randn(rows, 16) * 0.5).astype(np.float32)
    out = double(torch.from_numpy(x).cuda())
    np.testing.assert_allclose(out.cpu().numpy(), 2 * x)
    assert len(out.tolist()) == rows
    double(out)


def test_reference_first(rows=4):
    x = ones(rows)
    states = [x[0]]
    for row in range(1, rows):
        states.append(states[-1] + x[row])
    double(torch.stack(states) + torch.stack([x[row] for row in range(rows)]) + x)


def test_library_reference_first(rows=4):
    double(double_ref(ones(rows)) + ones(rows))


def test_loop_builds_floats(rows=4):
    x = torch.empty(rows, 16, device="cuda")
    for row in range(rows):
        x[row] = row
    double(x)


def test_loop_builds_indices(rows=4):
    table = torch.zeros(rows, dtype=torch.int64, device="cuda")
    for row in range(rows):
        table[row] = row
    double(table)


def test_tail(rows=4):
    double(ones(rows))
    if rows > 4:
        raise KeyError("the tail ran")


def test_short_table(rows=4):
    x, table = ones(rows), torch.ones(100, device="cuda")
    double(x)
    for row in range(rows):
        x[row] *= table[row]


def test_shapes_disagree(rows=4):
    torch.testing.assert_close(double(ones(rows)), 2 * torch.ones(4, 16, device="cuda"))


def test_refused(rows=4):
    double(ones(rows), most=10**6)


def test_numpy_objects(rows=4):
    double(torch.from_numpy(np.zeros(64, "float32").reshape(rows, 16)).cuda())


def test_offsets_wrap(rows=4):
    double(torch.arange(8, device="cuda", dtype=torch.int32) * rows)


def test_offsets_are_narrowed(rows=4):
    double(torch.full((8,), rows, device="cuda").cumsum(0).int())


def test_hash_wraps(rows=4):
    double(torch.arange(rows, device="cuda", dtype=torch.int32) * 2_000_000_011)


def test_wrap_in_reference(rows=4):
    double(ones(rows))
    torch.arange(8, device="cuda", dtype=torch.int32) * rows


def test_benchmark(rows=4):
    for _ in range(1000):
        double(ones(rows))


def test_launch_for_each_row(rows=4):
    for row in range(rows):
        double(ones(row % 2 + 1))


@hypothesis.given(rows=st.integers(1, 128), width=st.integers(1, 3), data=st.data())
def test_hypothesis(rows, width, data):
    depth = data.draw(st.integers(2, 50))
    hypothesis.assume(depth % 2)
    double(torch.ones(rows, width, depth, device="cuda"))


def one_method_for_each(*values):
    """As PyTorch's `parametrize` and `parameterized` do."""

    def instantiate(cls):
        written = cls.test_generated
        for value in values:

            def method(self, value=value):
                written(self, rows=value)

            method.__wrapped__ = written
            setattr(cls, f"test_generated_rows_{value}", method)
        del cls.test_generated
        return cls

    return instantiate


@one_method_for_each(4, 6)
class TestClass(unittest.TestCase):
    width = 16

    def setUp(self):
        self.depth = 2

    def test_generated(self, rows):
        double(torch.ones(rows, self.width, self.depth, device="cuda"))

    def test_subtests(self):
        for rows in (2, 4):
            with self.subTest(rows=rows):
                double(ones(rows), most=10**6)


@pytest.fixture
def cleaning_up(tmp_path_factory):
    yield
    double(ones(1))


def test_fixture_launches_last(cleaning_up, rows=4):
    double(ones(rows))
