"""Has the rules of `audit --patch` propose edits for a source in which each `«` marks a finding's column."""

import textwrap
from dataclasses import dataclass

from lt_harness.check.patching.edits import Candidate, Flaw, lines_of
from lt_harness.check.patching.rules import by_target, candidates
from lt_harness.check.patching.texts import ProjectTexts
from lt_harness.model.places import Place
from lt_harness.verdicts.kinds import FindingKind
from lt_harness.verdicts.records import KernelId


@dataclass
class Proposal:
    texts: ProjectTexts
    candidates: list[Candidate]

    def new_lines(self, number=0):
        """Returns the lines of the edited files that the originals lack."""
        return [
            line.strip()
            for file, text in self.texts.edited(self.candidates[number].edits).items()
            for line in lines_of(text)
            if line not in lines_of(self.texts.read(file).text)
        ]

    @property
    def alternatives(self):
        return [self.new_lines(number) for number in range(len(self.candidates))]

    @property
    def reason(self):
        assert not self.candidates[0].changes
        return next(iter(self.candidates[0].left.values()))


def propose(folder, files, kind="signed-overflow", kernel="kernel", **facts):
    """The first file has the kernel."""
    flaws = []
    for name, text in files.items():
        lines = textwrap.dedent(text).split("\n")
        for number, line in enumerate(lines, 1):
            parts = line.split("«")
            for count in range(1, len(parts)):
                place = Place(name, number, len("".join(parts[:count]).encode()) + 1)
                kernels = (KernelId(next(iter(files)), kernel),)
                flaws.append(Flaw(FindingKind(kind), place, kernels=kernels, call=place, **facts))
        (folder / name).write_bytes("\n".join(lines).replace("«", "").encode())
    texts = ProjectTexts(folder, [folder / name for name in files])
    ((target, its_flaws),) = by_target(texts, flaws).items()
    return Proposal(texts, candidates(texts, target, its_flaws))
