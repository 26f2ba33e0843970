"""Every public name."""

__all__: list[str] = []
