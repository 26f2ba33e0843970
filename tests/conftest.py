import pytest
from user_project import Project


def pytest_collection_modifyitems(items):
    """The virtual GPU's files take longest, and one that started last would leave the other cores idle."""
    items.sort(key=lambda item: not item.nodeid.startswith("tests/virtual/"))


@pytest.fixture(autouse=True)
def known_terminal_width(monkeypatch):
    """Reports wrap to it, and pytest-xdist sets one of its own."""
    monkeypatch.setenv("COLUMNS", "120")


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "my project")
