"""An ordinary small test, which passes on a GPU. `lt-harness audit` grows its rows until the kernel breaks."""

import pytest
import torch
from double_rows import double_rows


@pytest.mark.parametrize("rows", [8])
def test_double_rows(rows):
    x = torch.randn(rows, 4096, device="cuda")
    torch.testing.assert_close(double_rows(x), 2 * x)
