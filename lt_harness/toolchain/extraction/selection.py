"""Decides what of a source is compiled for one kernel.

A declaration is kept if anything that is kept mentions its name, so overloads and specialisations stay together.
What is kept may still fail to compile. It is then left out only in ways that cannot change what the kernel runs:
a block becomes a call that sim refuses, or a name loses all its declarations, which makes any use of it an error.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

from lt_harness.toolchain.extraction.declarations import OPERATOR, TYPE_WORDS, Declaration, declarations
from lt_harness.toolchain.extraction.preprocessing import Preprocessed
from lt_harness.toolchain.extraction.tokens import Token, sequences, text_at, tokenize, words

# The language looks these up by itself.
_IMPLICIT = {OPERATOR, "begin", "end", "get", "tuple_size", "tuple_element"}


class DeclarationSelection:
    def __init__(self, source: Preprocessed) -> None:
        self.all = list(declarations(source.tokens))
        self._by_name: dict[str, list[Declaration]] = defaultdict(list)
        for each in self.all:
            for name in () if each.is_instantiation else each.names:
                self._by_name[name].append(each)
        self._roots = words(tokenize(source.kernel_name))
        self._library = source.library_words | _IMPLICIT
        self._unevaluated: set[str] = set()  # here even a host function counts, and a missing one is no error
        self.kept: set[Declaration] = set()
        self.dropped_members: list[Declaration] = []
        self._keep_what_is_reached()

    def declares(self, name: str) -> bool:
        return any(each in self.kept for each in self._by_name[name])

    def path_to(self, offset: int) -> list[Declaration]:
        """The declaration that was kept there, and the members within it."""
        path, among = [], [each for each in self.all if each in self.kept]
        while found := next((each for each in among if each.start <= offset < each.end), None):
            path.append(found)
            among = found.members
        return path

    def drop(self, path: Sequence[Declaration]) -> set[str] | None:
        """Drops the member or declaration if that is safe, and returns the names that are gone."""
        outer, inner = path[0], path[-1]
        if inner is not outer and self._is_only_for_host(inner) and not inner.has("virtual", "override"):
            has_no_return_type = not inner.names.isdisjoint({*path[-2].names, OPERATOR})
            if not (has_no_return_type and set(inner.words_before_name) - TYPE_WORDS):  # or that word is a macro
                self.dropped_members.append(inner)
                return set()
        family, names = {outer}, set[str]()
        while fresh := {name for each in family for name in each.names} - names if not outer.is_using_directive else ():
            names |= fresh
            family |= {each for name in fresh for each in self._by_name[name] if each in self.kept}
        # A use must not find another declaration instead, such as the library's or a class's friend.
        elsewhere = (each.words for each in self.kept - family if "friend" in each.words)
        needed = self._roots.union(self._library, self._unevaluated, *elsewhere)
        if names & needed or any(each.macro_arguments for each in family):
            return None
        self.kept -= family
        return names

    def _is_only_for_host(self, declaration: Declaration) -> bool:
        return declaration.is_host_function and self._unevaluated.isdisjoint(declaration.names)

    def _keep_what_is_reached(self) -> None:
        reached, count = set(self._roots), -1
        candidates = [each for each in self.all if not each.is_instantiation]
        while count != len(self.kept):
            count = len(self.kept)
            overloadable = {name for each in self.kept if each.name or each.has("template") for name in each.names}
            specialised = {name for each in self.kept if each.is_specialisation for name in each.names}
            for each in reversed(candidates):  # uses follow declarations, so this needs few rounds
                if each not in self.kept and self._is_needed(each, reached, overloadable, specialised):
                    self.kept.add(each)
                    reached |= each.words
                    self._unevaluated.update(_unevaluated_words(each.tokens))

    def _is_needed(self, each: Declaration, reached: set[str], overloadable: set[str], specialised: set[str]) -> bool:
        if each.is_using_directive or not overloadable.isdisjoint(each.macro_arguments):
            return True
        if self._is_only_for_host(each):
            return each.has("template") and not specialised.isdisjoint(each.names)
        # The library's templates can find overloads and specialisations, though not types or variables.
        extends = (each.name or each.has("template")) and "global" not in each.attributes
        return not reached.isdisjoint(each.names) or bool(extends and not self._library.isdisjoint(each.names))


def failing_block(function: Declaration, offset: int) -> Token | None:
    """The smallest block around `offset` that the compiler does not need for any type or constant."""
    found = function.body
    if not found or not found.start < offset < found.end or function.has("constexpr", "auto", "decltype"):
        return None
    inside = found.inner
    while around := [(n, token) for n, token in enumerate(inside) if token.start < offset < token.end and token.inner]:
        position, token = around[0]
        is_branch = text_at(inside, position - 1) == "else" or text_at(inside, position - 2) in ("if", "constexpr")
        if token.text == "{" and is_branch and words(token.inner).isdisjoint(("case", "default")):  # no way in but one
            found = token
        inside = token.inner
    return found


def _unevaluated_words(tokens: Sequence[Token]) -> Iterator[str]:
    """The functions that are only asked about."""
    for sequence in sequences(tokens):
        for keyword, group in pairwise(sequence):
            if keyword.text == "decltype":
                yield from words(group.inner)
            elif keyword.text in ("sizeof", "noexcept"):
                inner = (pair for each in sequences(group.inner) for pair in pairwise(each))
                yield from (name.text for name, following in inner if following.text in ("(", "<"))
