import pytest
from user_project import Project


@pytest.fixture(autouse=True)
def known_terminal_width(monkeypatch):
    """Reports wrap to it, and pytest-xdist sets one of its own."""
    monkeypatch.setenv("COLUMNS", "120")


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "my project")
