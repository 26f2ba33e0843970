import pytest

from lt_harness.check.audit.branches import branches_never_compiled
from lt_harness.verdicts.records import KernelId

KERNEL = """def kernel(x, rows, scale, FLAG, BLOCK):
    at = tl.program_id(0)
    if FLAG:
        {}
    tl.store(x + at, scale)

def helper(x):
    return tl.load(x)
"""


@pytest.mark.parametrize(
    ("arm", "is_doubt"),
    [
        ("scale = tl.load(x)", True),
        ("scale = helper(x)", True),
        ("at = at * rows", True),
        ("at = at.to(tl.int64) * rows", False),
        ("at += 2 * BLOCK", False),
        ("scale = scale * rows", False),
    ],
)
def test_an_arm_that_was_never_compiled_is_a_doubt_if_it_may_overflow(arm, is_doubt, tmp_path):
    (tmp_path / "op.py").write_text(KERNEL.format(arm))
    kernel = KernelId(str(tmp_path / "op.py"), "kernel")
    assert [doubt.place.line for doubt in branches_never_compiled(kernel, {2, 5})] == [4] * is_doubt
    assert not list(branches_never_compiled(kernel, {2, 4, 5}))
