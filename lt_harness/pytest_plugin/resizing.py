"""`--lt-size`, which runs a test at the sizes of an audit's finding, on the virtual GPU or on a real one."""

from collections.abc import Generator, Sequence
from contextlib import ExitStack

import pytest

from lt_harness.check.audit.parameters import parse_sizes
from lt_harness.check.audit.pytest_trials import resized, sized_run
from lt_harness.check.audit.sizes.hooks import SizedRun
from lt_harness.check.audit.sizes.pacing import TooMuchWork
from lt_harness.errors import TooLargeForHost, UsageError


class Resizing:
    def __init__(self, texts: Sequence[str]) -> None:
        try:
            self._sizes = parse_sizes(texts)
        except UsageError as error:
            raise pytest.UsageError(f"--lt-size: {error}") from None
        self._run = SizedRun({}, {})

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        self._run = sized_run(item, self._sizes)
        with ExitStack() as stack:
            try:
                stack.enter_context(resized(item, self._sizes))
            except UsageError as error:
                raise pytest.UsageError(f"--lt-size: {error}") from None
            stack.enter_context(self._run.outside_an_audit())
            return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self) -> Generator[None, None, None]:
        """A test that ran at its own small sizes must not pass for one that ran at these."""
        try:
            yield
        except (TooMuchWork, TooLargeForHost) as error:
            raise pytest.fail.Exception(f"--lt-size: {error}", pytrace=False) from None
        finally:
            self._run.pace.release()
        if problem := self._run.unknown_size():
            pytest.fail(f"--lt-size: this test {problem}", pytrace=False)
