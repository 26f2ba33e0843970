"""Chooses builds, devices and seed: by pytest's options, else the project's defaults, else the harness's."""

from typing import Any

import pytest

from lt_harness.errors import UsageError
from lt_harness.model.builds import DEFAULT_BUILDS, DEFAULT_SEED
from lt_harness.settings import project_defaults

_CHOICES = pytest.StashKey[dict[str, Any]]()


def choices(config: pytest.Config) -> dict[str, Any]:
    if _CHOICES not in config.stash:
        try:
            defaults, option = project_defaults(config.invocation_params.dir), config.option
        except UsageError as error:
            raise pytest.UsageError(str(error)) from None
        config.stash[_CHOICES] = {
            "devices": option.lt_device or defaults.get("devices", []),
            "builds": list(dict.fromkeys(option.lt_build or defaults.get("builds", DEFAULT_BUILDS))),
            "seed": defaults.get("seed", DEFAULT_SEED) if option.lt_seed is None else option.lt_seed,
            "timeout": defaults.get("timeout"),
        }
    return config.stash[_CHOICES]
