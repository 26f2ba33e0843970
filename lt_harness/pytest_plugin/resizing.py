"""`--lt-size`, which runs a test at the sizes of an audit's finding, on the virtual GPU or on a real one."""

from collections.abc import Generator, Sequence
from contextlib import ExitStack

import pytest

from lt_harness.check.audit.parameters import parse_sizes, split_parameters
from lt_harness.check.audit.pytest_trials import parameters_of, resized, without_values
from lt_harness.errors import UsageError
from lt_harness.model.sizes import Size
from lt_harness.virtual import journal
from lt_harness.virtual.gpu import the_gpu
from lt_harness.virtual.launching import Effort


class Resizing:
    def __init__(self, texts: Sequence[str]) -> None:
        try:
            self._sizes = parse_sizes(texts)
        except UsageError as error:
            raise pytest.UsageError(f"--lt-size: {error}") from None
        self._declared: dict[str, Size] = {}

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        with ExitStack() as stack:
            self._declared = stack.enter_context(resized(item, self._sizes))
            if journal.FOLDER:  # on the virtual GPU, large tensors have no values to assert anything about
                the_gpu().set_effort(Effort.FAULTS_ONLY)
                stack.enter_context(without_values(item))
            return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        """A test that ran at its own small sizes must not pass for one that ran at these."""
        yield
        known = [*split_parameters(parameters_of(item))[0], *self._declared]
        if unknown := [name for name in self._sizes if name not in known]:
            pytest.fail(f"--lt-size: this test has no size {unknown[0]}; it has {', '.join(known) or 'none'}", False)
