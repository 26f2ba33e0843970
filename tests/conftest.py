import pytest


@pytest.fixture(autouse=True)
def known_terminal_width(monkeypatch):
    """Reports wrap to it, and pytest-xdist sets one of its own."""
    monkeypatch.setenv("COLUMNS", "120")
