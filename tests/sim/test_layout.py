"""The engine does not load if Python's copy of its declarations differs."""

import enum

import pytest

from lt_harness.errors import CompileError
from lt_harness.sim.engine import layout, library


@pytest.mark.parametrize(
    ("name", "planted"),
    [
        ("Space", enum.IntEnum("Space", "UNMAPPED SHARED GLOBAL", start=0)),
        ("VALUE", layout.VALUE[["bits", "ideal"]].descr[:2]),
    ],
)
def test_a_difference_is_refused(monkeypatch, name, planted):
    monkeypatch.setattr(layout, name, layout.np.dtype(planted) if isinstance(planted, list) else planted)
    with pytest.raises(CompileError, match=r"layout\.py differs"):
        library.load_engine.__wrapped__()
