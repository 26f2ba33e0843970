"""Gives a test of Hypothesis one fixed example, with no search and no database."""

import builtins
import functools
import inspect
import itertools
import random
from typing import Any

from lt_harness.check.audit.sizes.syntax import HOOKS

_MOST_TRIES = 50  # to get past the test's assumptions
# Small, above 1 and unlike each other, so that no size hides behind another. Later tries draw from the range.
_INTEGERS = (8, 12, 6, 10, 4, 14)


def fix_example(test: Any) -> None:
    """Does nothing to any other test."""
    test = inspect.unwrap(getattr(test, "__func__", test), stop=_is_given)
    if not _is_given(test) or hasattr(test.hypothesis.inner_test, "_has_fixed_example"):
        return
    import hypothesis

    inner, strategies = test.hypothesis.inner_test, test.hypothesis._given_kwargs

    @functools.wraps(inner)
    def with_example(*args: Any, **options: Any) -> Any:
        from hypothesis.errors import StopTest, UnsatisfiedAssumption

        for number in range(_MOST_TRIES):
            try:
                data = _example_data(number)
                with getattr(builtins, HOOKS).tentatively():
                    return inner(*args, **options | {name: data.draw(each) for name, each in strategies.items()})
            except (StopTest, UnsatisfiedAssumption):
                continue
        raise ValueError(f"none of {_MOST_TRIES} examples met the test's assumptions")

    with_example._has_fixed_example = True  # type: ignore[attr-defined]
    test.hypothesis.inner_test = with_example
    test.hypothesis_explicit_examples = []
    hypothesis.example(**dict.fromkeys(strategies))(test)
    test._hypothesis_internal_use_settings = hypothesis.settings(
        test._hypothesis_internal_use_settings,
        phases=[hypothesis.Phase.explicit],
        deadline=None,
        database=None,
        suppress_health_check=list(hypothesis.HealthCheck),
    )


def _is_given(function: Any) -> bool:
    """A decorator around `given` copies its attributes."""
    return hasattr(function, "hypothesis") and not hasattr(getattr(function, "__wrapped__", None), "hypothesis")


def _example_data(number: int) -> Any:
    from hypothesis.internal.conjecture.data import ConjectureData
    from hypothesis.internal.conjecture.providers import HypothesisProvider

    chance, preferred = random.Random(number), itertools.cycle(_INTEGERS)

    class Provider(HypothesisProvider):
        def draw_integer(self, min_value: int | None = None, max_value: int | None = None, **options: Any) -> int:
            wanted = next(preferred) if number == 0 else chance.randint(0, 64)
            if min_value is not None and wanted < min_value:
                wanted += min_value if number else min_value - wanted
            if max_value is not None and wanted > max_value:
                low = max_value if min_value is None or number == 0 else min_value
                return chance.randint(low, max_value)
            return wanted

        def draw_boolean(self, p: float = 0.5) -> bool:
            return p > 0 and (p >= 1 or chance.random() < p**0.5)  # so that a list is seldom empty

        def _maybe_draw_constant(self, *args: Any, **options: Any) -> None:
            """Hypothesis would take constants from whatever source files are loaded."""

    return ConjectureData(random=random.Random(number), provider=Provider)
