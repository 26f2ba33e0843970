import pytest

from lt_harness.verdicts.judge import Judge
from lt_harness.virtual.gpu import the_gpu


@pytest.fixture
def records():
    """What the test makes the GPU record. The pytest plugin does not hear it, and so lets the test pass."""
    kept, listeners = [], the_gpu().listeners
    the_gpu().listeners = [kept.append]
    yield kept
    the_gpu().listeners = listeners


@pytest.fixture
def judged(records):
    """Gives the judge of what has happened so far."""
    return lambda: Judge(records)
