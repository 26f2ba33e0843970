"""The public API, for `import lt_harness as lt`.

Names load on first use, so that `--help` and the pytest plugin start without NumPy.

PYTEST_DONT_REWRITE: the virtual GPU imports this before pytest starts, which would otherwise warn of it.
"""

import importlib
from typing import TYPE_CHECKING, Any

from lt_harness.version import __version__ as __version__

if TYPE_CHECKING:
    from lt_harness.api import *  # noqa: F403
else:

    def __getattr__(name: str) -> Any:
        if not name.startswith("_") and name in (api := importlib.import_module("lt_harness.api")).__all__:
            globals()[name] = getattr(api, name)
            return globals()[name]
        raise AttributeError(f"lt_harness has no attribute {name!r}")
