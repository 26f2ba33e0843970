"""What the user has chosen of the virtual GPU. Every command carries it as this one value."""

import os
from dataclasses import asdict, dataclass, replace
from typing import Any

from lt_harness.errors import UsageError
from lt_harness.model.builds import DEFAULT_SEED
from lt_harness.model.cards import ARCHITECTURES, CARDS, DEFAULT_CARD, Card
from lt_harness.units import exact_bytes

_CARD_VARIABLE = "LT_HARNESS_CARD"
_ARCH_VARIABLE = "LT_HARNESS_ARCH"
_MEMORY_VARIABLE = "LT_HARNESS_MEMORY"
_CONTEXT_VARIABLE = "LT_HARNESS_CONTEXT"
_SEED_VARIABLE = "LT_HARNESS_SEED"


@dataclass(frozen=True, kw_only=True)
class GpuOptions:
    """Each field has the name of its option on the command line."""

    card: str | None = None
    arch: str | None = None  # the card's, if one is named
    memory: int | None = None  # in bytes, in place of the card's
    context: int | None = None  # likewise
    setup: str | None = None
    prepare: str | None = None
    seed: int = DEFAULT_SEED
    strict: bool = False

    @property
    def chosen_card(self) -> Card:
        """The card that the virtual GPU stands for. If no option names it, the environment may."""
        if self.card or self.arch:
            card = CARDS[self.card] if self.card else ARCHITECTURES[str(self.arch)]
        else:
            card = _card_of_environment()
        context = card.context_bytes if self.context is None else self.context
        return replace(card, memory_bytes=self.memory or card.memory_bytes, context_bytes=context)

    @property
    def limit_bytes(self) -> int | None:
        """The memory that a profiled program must fit in, or None if that was not asked."""
        return self.chosen_card.memory_bytes if self.card or self.memory else None

    @property
    def given(self) -> dict[str, Any]:
        """The fields that are not at their defaults."""
        defaults = asdict(GpuOptions())
        return {name: value for name, value in asdict(self).items() if value != defaults[name]}

    def on_card(self, name: str) -> "GpuOptions":
        return replace(self, card=name, arch=CARDS[name].arch)

    def over(self, earlier: "GpuOptions") -> "GpuOptions":
        """Returns the earlier options, but for those that are given here."""
        return replace(earlier, **self.given)

    def words(self) -> list[str]:
        """Spells these options for another command."""
        words = []
        for name, value in self.given.items():
            if name == "strict":
                words.append("--strict")
            elif not (name == "arch" and self.card):
                words += [f"--{name}", exact_bytes(value) if name in ("memory", "context") else str(value)]
        return words

    def variables(self) -> dict[str, str]:
        """The environment variables by which a program's processes get their card and seed."""
        variables = {
            _MEMORY_VARIABLE: str(self.memory or ""),
            _CONTEXT_VARIABLE: "" if self.context is None else str(self.context),
            _SEED_VARIABLE: str(self.seed),
        }
        if self.card or self.arch:
            variables |= {_CARD_VARIABLE: self.card or "", _ARCH_VARIABLE: self.arch or ""}
        return variables


def chosen_options() -> GpuOptions:
    """Returns the memory and the context that the command which started this process was given."""
    memory, context = (os.environ.get(variable) for variable in (_MEMORY_VARIABLE, _CONTEXT_VARIABLE))
    return GpuOptions(memory=int(memory) if memory else None, context=int(context) if context else None)


def chosen_card() -> Card:
    """Returns the card of the command that started this process."""
    return chosen_options().chosen_card


def chosen_seed() -> int:
    return int(os.environ.get(_SEED_VARIABLE, DEFAULT_SEED))


def _card_of_environment() -> Card:
    for variable, table in ((_CARD_VARIABLE, CARDS), (_ARCH_VARIABLE, ARCHITECTURES)):
        if name := os.environ.get(variable):
            if name not in table:
                raise UsageError(f"{variable} is {name!r}; set it to one of {', '.join(table)}, or unset it")
            return table[name]
    return CARDS[DEFAULT_CARD]
