"""The pytest front on the runner. Every pytest start loads this, so the harness is imported only for a suite."""

from pathlib import Path

import pytest

from lt_harness.devices.catalogue import DEVICES
from lt_harness.model.builds import BUILDS, DEFAULT_SEED


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("lt-harness")
    group.addoption("--lt-device", action="append", default=[], choices=DEVICES, help="as lt-harness run --device")
    group.addoption("--lt-build", action="append", default=[], choices=list(BUILDS), help="as lt-harness run --build")
    group.addoption("--lt-seed", type=int, default=DEFAULT_SEED, help="as lt-harness run --seed")


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if "suites" not in file_path.parent.parts and not parent.session.isinitpath(file_path):
        return None
    from lt_harness.discovery.sniffing import holds_cases

    if not holds_cases(file_path):
        return None
    from lt_harness.running.pytest_items import SuiteFile

    return SuiteFile.from_parent(parent, path=file_path)


@pytest.hookimpl(tryfirst=True)
def pytest_pycollect_makemodule(module_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    """pytest would also import a suite file that is named on its command line, outside its project."""
    if parent.session.isinitpath(module_path):
        from lt_harness.discovery.sniffing import holds_cases

        if holds_cases(module_path):
            return _AlreadyCollected.from_parent(parent, path=module_path)
    return None


class _AlreadyCollected(pytest.File):
    def collect(self) -> list[pytest.Item]:
        return []
