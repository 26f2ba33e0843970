"""The project with one round's edits, and the way back from its findings to places in the user's own text."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path

from lt_harness.check.patching.causes import flaw_of
from lt_harness.check.patching.edits import Edit, Flaw, offset_before, plain_place
from lt_harness.check.patching.proof import Proof, Shown
from lt_harness.check.patching.texts import ProjectTexts, SourceText
from lt_harness.model.places import Place


class PatchDraft:
    def __init__(self, texts: ProjectTexts, edits: Collection[Edit]) -> None:
        self._texts, self._edits = texts, edits
        self.files = texts.edited(edits)
        self._sources = {file: SourceText(file, text) for file, text in self.files.items()}

    def flaw_of(self, shown: Shown) -> Flaw | None:
        finding = replace(shown.call.finding, place=self._before(shown.call.finding.place))
        call = replace(shown.call, finding=finding, call=self._before(shown.call.call))
        return flaw_of(self._texts, call, shown.kernels)

    def renumber(self, proof: Proof) -> None:
        """Gives the lines that were compiled their numbers in the user's files, against which they are checked."""
        for reach in proof.result.reaches if proof.result else ():
            places = (self._before(Place(reach.kernel.file, line)) for line in reach.compiled_lines)
            reach.compiled_lines = {place.line for place in places if place}

    def _before(self, place: Place | None) -> Place | None:
        if place is None or place.file not in self._sources:
            return place
        offset = self._sources[place.file].offset_of(plain_place(place))
        edits = (each for each in self._edits if each.file == place.file)
        found = self._texts.read(place.file).place(offset_before(offset, edits))
        return found if place.column else Place(found.file, found.line)

    def bypass(self, edits: Iterable[Edit], proofs: Collection[Proof]) -> Path | None:
        """Returns a file that ran in place of an edited one. Only the copy's files have relative names."""
        edited, folder = {edit.file for edit in edits}, self._texts.folder
        places = (each.call.finding.place for proof in proofs for each in proof.shown)
        files = {file for proof in proofs for file in proof.files_run} | {place.file for place in places if place}
        for path in sorted(filter(Path.is_absolute, map(Path, files))):
            if self._texts.own_name(str(path.relative_to(folder) if path.is_relative_to(folder) else path)) in edited:
                return path
        return None
