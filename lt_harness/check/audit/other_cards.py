"""Runs a test that skips on the default card on a card that it accepts, in a server that is started for that card."""

import dataclasses
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from lt_harness.check.audit.client import TrialServer
from lt_harness.check.audit.commands import on_card
from lt_harness.check.audit.trials import Attempt, Ending, ServerSetup, Subject, Trial
from lt_harness.errors import UsageError
from lt_harness.model.card_skips import OTHER_CARDS, speaks_of_a_card

_Result = TypeVar("_Result")


class ServersByCard:
    """Like one TrialServer. Besides the default card's, it keeps at most one server running."""

    def __init__(self, setup: ServerSetup, folder: Path) -> None:
        self._setup, self._folder = setup, folder
        self._first = TrialServer(setup, folder)
        self._other: TrialServer | None = None
        self._cards: dict[str, str] = {}  # by row
        self._accepting: dict[tuple[str, str], tuple[str, ...]] = {}  # by a skip's file and reason
        self.subjects: dict[str, Subject] = {}

    def start(self) -> None:
        self._first.start()
        for subject in self._first.subjects.values():
            self.subjects |= (self._collected_elsewhere(subject) if subject.is_skipped else {}) or {
                subject.name: subject
            }
        self._stop_other()

    def run(self, attempt: Attempt) -> Trial:
        file = self.subjects[attempt.subject].file
        if card := self._cards.get(attempt.row):
            return self._server(card, file).run(attempt)
        trial = self._first.run(attempt)
        if trial.ending is not Ending.SKIPPED or attempt.sizes:
            return trial
        skip = file, trial.reason
        for card in self._accepting.get(skip, self._candidates(*skip)):
            server = self._server(card, file)
            rows = server.subjects[attempt.subject].rows if attempt.subject in server.subjects else ()
            if any(row.name == attempt.row for row in rows):
                answer = server.run(attempt)
                if answer.ending is not Ending.SKIPPED:
                    self._cards[attempt.row], self._accepting[skip] = card, (card,)
                    return answer
                if answer.reason != trial.reason:  # this card will do, but this row skips on any
                    return answer
        self._accepting.setdefault(skip, ())
        return trial

    def with_cards_named(self, result: _Result) -> _Result:
        """Returns the result with its card after the name of each row that ran on another."""
        names = {row: on_card(row, card) for row, card in self._cards.items()}
        return _renamed(result, names) if names else result

    def kill(self) -> None:
        """Any thread may call this."""
        for server in filter(None, (self._first, self._other)):
            server.kill()

    def stop(self) -> None:
        self._stop_other()
        self._first.stop()

    def _collected_elsewhere(self, skipped: Subject) -> dict[str, Subject]:
        for card in self._candidates(skipped.file, skipped.error):
            subjects = self._server(card, skipped.file).subjects
            if subjects and not any(subject.is_skipped for subject in subjects.values()):
                self._cards |= {row.name: card for subject in subjects.values() for row in subject.rows}
                return subjects
        return {}

    def _candidates(self, file: str, reason: str) -> tuple[str, ...]:
        """A card that the user has chosen is the only one."""
        path, gpu = self._folder / file, self._setup.gpu
        return OTHER_CARDS if not (gpu.card or gpu.arch) and path.is_file() and speaks_of_a_card(path, reason) else ()

    def _server(self, card: str, file: str) -> TrialServer:
        named = tuple(
            test for test in self._setup.tests if "::" in test and Path(test.partition("::")[0]) == Path(file)
        )
        gpu = self._setup.gpu.on_card(card)
        setup = replace(self._setup, tests=named or (file,), launch_files=(), gpu=gpu)
        if self._other is None or self._other.setup != setup:
            self._stop_other()
            self._other = TrialServer(setup, self._folder)
            try:
                self._other.start()
            except UsageError:  # it has no subjects then, and the test stays skipped
                self._other.kill()
        return self._other

    def _stop_other(self) -> None:
        if self._other:
            self._other.stop()
            self._other = None


def _renamed(value: Any, names: dict[str, str], field: str = "") -> Any:
    if isinstance(value, str):
        return names.get(value, value) if field in ("test", "row") else value
    if type(value) in (list, tuple):
        return type(value)(_renamed(each, names, field) for each in value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        parts = [each.name for each in dataclasses.fields(value) if each.init]
        return replace(value, **{name: _renamed(getattr(value, name), names, name) for name in parts})
    return value
