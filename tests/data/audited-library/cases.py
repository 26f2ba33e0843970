"""Each test has a habit of public libraries' tests that once kept an audit small."""

import pytest
import torch
from op import Double, pick, set_to_ones

pytestmark = pytest.mark.parametrize("rows", [4])


def test_backward_comes_after_a_comparison(rows):
    x = torch.randn(rows, 64, device="cuda", requires_grad=True)
    out = Double.apply(x)
    assert torch.nonzero(out != 2 * x).numel() == 0
    torch.testing.assert_close(out, 2 * x)
    out.backward(torch.ones_like(out))


def test_tensors_start_on_the_host(rows):
    weight = torch.nn.Linear(64, rows).cuda().weight
    Double.apply(weight).backward(torch.randn(rows, 64).cuda())


def test_some_labels_are_markers(rows):
    labels = torch.randint(0, 64, (rows,), device="cuda")
    labels[torch.arange(0, rows, 2)] = -100
    pick(torch.randn(rows, 64, device="cuda"), labels)


def test_a_refusal_is_no_comparison(rows):
    set_to_ones(torch.empty(1, 64, device="cuda"))
    set_to_ones(torch.empty(rows, 64, device="cuda"))
