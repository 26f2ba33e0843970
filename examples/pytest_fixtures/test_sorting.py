"""Ordinary pytest tests, measured. Run `pytest` in this folder."""

import numpy as np


def test_argsort(lt_build, lt_measure):
    values = np.random.default_rng(0).random(4_000_000, np.float32)
    with lt_measure(device="cpu", max_mib=100):
        order = np.argsort(values).astype(lt_build.index_dtype)
    assert values[order[0]] == values.min()
