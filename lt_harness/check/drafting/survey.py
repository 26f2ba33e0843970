"""The kernels of a source, and the places where it launches them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from lt_harness.check.repository import folder_with_header
from lt_harness.model.kernels import Kernel
from lt_harness.model.places import Place
from lt_harness.sim import CLANG_FLAGS
from lt_harness.toolchain.clang import is_c_library_header
from lt_harness.toolchain.extraction.declarations import Declaration, declarations
from lt_harness.toolchain.extraction.preprocessing import HOST_ONLY, Preprocessed
from lt_harness.toolchain.extraction.tokens import Token, between_commas, closing_angle, spelled, text_at

Tokens = Sequence[Token]


@dataclass(frozen=True)
class LaunchSite:
    name: str  # without its namespaces
    template_arguments: list[Tokens]
    configuration: list[Tokens]  # what stands in <<< >>>
    arguments: list[Tokens]
    function: Declaration
    scopes: list[Tokens]  # around it, from the outside in
    offset: int
    place: Place


@dataclass(frozen=True)
class FoundKernel:
    name: str  # with its namespaces
    template_parameters: list[Tokens]
    parameters: Tokens
    place: Place
    launches: list[LaunchSite]

    @property
    def signature(self) -> str:
        template = f"<{', '.join(map(spelled, self.template_parameters))}>" if self.template_parameters else ""
        return f"{self.name}{template}({spelled(self.parameters)})"


def _is_standard(header: str) -> bool:
    """A project's own file of such a name is there for another system."""
    return header in HOST_ONLY or is_c_library_header(header)


class Survey:
    """Headers that are missing are looked for in the source's repository, and `kernel` gains their folders."""

    def __init__(self, kernel: Kernel) -> None:
        while True:
            self.kernel, self.source = kernel, Preprocessed(kernel, CLANG_FLAGS, "")
            missing = (name for name in self.source.replaced_headers if not _is_standard(name))
            folders = (folder_with_header(name, kernel.source) for name in missing)
            if not (folder := next((each for each in folders if each and each not in kernel.include_dirs), None)):
                break
            kernel = replace(kernel, include_dirs=(*kernel.include_dirs, folder))
        self.declarations = list(declarations(self.source.tokens))
        launches = [site for each in self.declarations for site in self._launches(each, [each.tokens])]
        self.kernels = sorted(self._kernels(launches), key=lambda each: each.place.file != str(kernel.source))

    def _kernels(self, launches: Sequence[LaunchSite]) -> Iterator[FoundKernel]:
        for each in self.declarations:
            if "global" in each.attributes and each.name and each.body and not each.is_specialisation:
                place = self.source.place(each.name.start)
                sites = [site for site in launches if site.name == each.name.text]
                name = "::".join((*each.namespace, each.name.text))
                yield FoundKernel(name, each.template_parameters, each.parameters, place, sites)

    def _launches(self, function: Declaration, scopes: list[Tokens]) -> Iterator[LaunchSite]:
        tokens = scopes[-1]
        for position, token in enumerate(tokens):
            if token.inner:
                yield from self._launches(function, [*scopes, token.inner])
            elif token.text == "<<<":
                ends = (n for n in range(position, len(tokens)) if [t.text for t in tokens[n : n + 4]] == [*">>>("])
                openings = (
                    n for n in range(position) if tokens[n].text == "<" and closing_angle(tokens, n) == position - 1
                )
                opening = next(openings, position)
                if (end := next(ends, None)) is not None:
                    parts = tokens[opening + 1 : position - 1], tokens[position + 1 : end], tokens[end + 3].inner
                    template_arguments, configuration, arguments = map(between_commas, parts)
                    name, place = text_at(tokens, opening - 1), self.source.place(token.start)
                    if len(configuration) < 2:
                        continue
                    yield LaunchSite(
                        name, template_arguments, configuration, arguments, function, scopes, token.start, place
                    )
