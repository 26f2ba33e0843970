"""Finds what a name in C++ source stands for: a variable, a field, an alias of a type, or a function."""

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass

from lt_harness.check.patching.cpp.syntax import SUFFIXES, CppFile, Node, listed, parsed
from lt_harness.check.patching.texts import ProjectTexts

NARROW = re.compile(r"(?:std ?:: ?)?u?int(?:8|16|32)_t|uint|(?:(?:unsigned|signed|short|int) ?)+")
WIDE = re.compile(r".*\b(?:long|u?int64_t|s?size_t|ptrdiff_t)\b.*")
_FIXED_WIDTHS = re.compile(r"int\d+_t|stdint|[<\"](?:torch|ATen|c10)/|Tensor\b")
_SIZE_WORDS = ("unsigned", "signed", "short", "long", "int")
_AFTER_A_NAME = ("=", ";", ",", "", "(", "{", ":", "[")
_NOT_TYPES = ("const", "constexpr", "struct", "class", "typename", "namespace", "using", "template", "operator")


@dataclass(frozen=True)
class Declared:
    """A variable, a parameter, a field, or a function with its return type."""

    file: CppFile
    type_nodes: tuple[Node, ...]
    name: Node
    is_plain: bool  # no pointer, reference or array

    @property
    def type_name(self) -> str:
        return self.file.quote(self.type_nodes)

    @property
    def owner(self) -> Node | None:
        """The name of the struct that has it as a field."""
        body = self.name.group
        if not body or body.text != "{":
            return None
        node = body.beside(-1)
        while node.text not in ("", ";", "{", "(", "struct", "class"):
            node = node.beside(-1)
        return node.beside(1) if node.text in ("struct", "class") else None

    @property
    def scope(self) -> range:
        group = self.name.group
        assert group
        if group.text != "(":
            return range(self.name.start, group.end)
        last = group  # a parameter, or a loop's variable, lasts through the statement that follows
        while last.text not in ("{", ";") and last.beside(1).text:
            last = last.beside(1)
        return range(self.name.start, last.end)

    @property
    def initial_value(self) -> list[Node]:
        node, value = self.name.beside(2), []
        while self.name.beside(1).text == "=" and node.text not in ("", ";", ","):
            value.append(node)
            node = node.beside(1)
        return value


@dataclass(frozen=True)
class Function:
    file: CppFile
    name: Node
    body: Node | None

    @property
    def parameters(self) -> list[list[Node]]:
        return listed(self.name.beside(1).inner)

    @property
    def type_parameters(self) -> list[str]:
        node, names = self.name, []
        while node.text not in ("", ";", "{", "template"):
            node = node.beside(-1)
            names += [node.beside(1).text] if node.text in ("typename", "class") else []
        return names[::-1]


@functools.lru_cache(maxsize=64)
def declarations_in(file: CppFile) -> list[Declared]:
    found: list[Declared] = []
    for name in file.nodes:
        if not name.is_name or name.text in _SIZE_WORDS or name.beside(1).text not in _AFTER_A_NAME:
            continue
        last = name.beside(-1)
        while last.text in ("*", "&", "__restrict__", "const"):
            last = last.beside(-1)
        is_plain = name.beside(-1).text not in ("*", "&", "__restrict__") and name.beside(1).text != "["
        if last.text == "," and (earlier := _earlier_declarator(found, last)):
            found.append(Declared(file, earlier.type_nodes, name, is_plain))
        elif type_nodes := _type_ending_at(
            last, may_be_product=last is not name.beside(-1) and name.beside(1).text != "="
        ):
            found.append(Declared(file, type_nodes, name, is_plain))
    return found


def _earlier_declarator(found: list[Declared], comma: Node) -> Declared | None:
    """In `int a = 1, b`, returns `a` for the comma."""
    node = comma
    while node.text not in ("", ";"):
        node = node.beside(-1)
    is_statement = comma.group and (comma.group.text != "(" or comma.group.beside(-1).text == "for")
    after = node.start if node.text else -1
    siblings = (each for each in reversed(found) if each.name.group is comma.group and each.name.start > after)
    return next(siblings, None) if is_statement else None


def _type_ending_at(last: Node, may_be_product: bool) -> tuple[Node, ...]:
    first = last
    if last.text == ">":  # a template's name stands for its instance
        while first.text not in ("<", "", ";"):
            first = first.beside(-1)
        return (first.beside(-1),) if first.text == "<" and first.beside(-1).end == first.start else ()
    if not last.is_name or last.text in _NOT_TYPES:
        return ()
    while first.text in _SIZE_WORDS and first.beside(-1).text in _SIZE_WORDS:
        first = first.beside(-1)
    if first.beside(-1).text == "::":
        first = first.beside(-2)
    is_type = (
        first.beside(-1).text == "const" or first is not last or last.text.endswith("_t") or last.text in _SIZE_WORDS
    )
    return (
        ()
        if may_be_product and not is_type
        else tuple(first.beside(step) for step in range(last.index - first.index + 1))
    )


@functools.lru_cache(maxsize=64)
def functions_in(file: CppFile) -> list[Function]:
    found = []
    for name in file.nodes:
        is_outermost = all(group.text != "(" and group.beside(-1).text != "(" for group in name.groups())
        before = name.beside(-1)
        has_type = (before.is_name or before.text in ("*", "&", ">", "(")) and before.text != "define"
        if name.is_name and name.beside(1).text == "(" and is_outermost and has_type and not name.text.startswith("__"):
            end = name.beside(2)
            while end.text in ("const", "noexcept", "override"):
                end = end.beside(1)
            if end.text in ("{", ";"):
                found.append(Function(file, name, end if end.text == "{" else None))
    return found


def function_at(file: CppFile, offset: int) -> Function | None:
    return next((each for each in functions_in(file) if each.body and each.name.start <= offset < each.body.end), None)


class Names:
    def __init__(self, texts: ProjectTexts) -> None:
        self.texts = texts

    @functools.cached_property
    def has_fixed_widths(self) -> bool:
        """Whether the project can name int64_t. One answer serves all files, since prototypes must agree."""
        files = [file for file in self.texts.files if file.endswith(SUFFIXES)]
        return not files or any(_FIXED_WIDTHS.search(self.texts.read(file).text) for file in files)

    def files_with(self, word: str, here: CppFile) -> list[CppFile]:
        others = [parsed(source) for source in self.texts.mentioning(word, SUFFIXES) if source.file != here.name]
        return [here, *others]

    def declaration(self, file: CppFile, use: Node) -> Declared | None:
        if use.beside(-1).text in (".", "->"):
            return self._field(file, use)
        visible = (each for each in reversed(declarations_in(file)) if each.name.text == use.text)
        return next((each for each in visible if use.start in each.scope), None)

    def _field(self, file: CppFile, use: Node) -> Declared | None:
        if use.beside(1).text == "(" or use.text in ("x", "y", "z"):
            return None
        everywhere = (each for other in self.files_with(use.text, file) for each in declarations_in(other))
        fields = [each for each in everywhere if each.name.text == use.text and each.owner]
        holder = self.declaration(file, use.beside(-2)) if use.beside(-2).is_name else None
        named = [each for each in fields if holder and each.owner and each.owner.text == holder.type_nodes[-1].text]
        fields = named or [each for each in fields if each.file is file] or fields
        return fields[0] if len(fields) == 1 else None

    def uses(self, declared: Declared) -> Iterator[tuple[CppFile, Node]]:
        name = declared.name
        is_function = name.beside(1).text == "(" and any(each.name is name for each in functions_in(declared.file))
        for file in self.files_with(name.text, declared.file) if declared.owner or is_function else [declared.file]:
            for node in file.nodes:
                if (
                    node.text == name.text
                    and node is not name
                    and (is_function or self.declaration(file, node) == declared)
                ):
                    yield file, node

    def fields_of(self, file: CppFile, struct: str) -> list[Declared]:
        for other in self.files_with(struct, file):
            owned = (each for each in declarations_in(other) if each.owner and each.owner.text == struct)
            if fields := [each for each in owned if each.name.beside(1).text != "("]:
                return fields
        return []

    def functions(self, file: CppFile, name: str) -> list[Function]:
        """Returns its definitions and prototypes. If this file defines it, other files' definitions are namesakes."""
        found = [
            each for other in self.files_with(name, file) for each in functions_in(other) if each.name.text == name
        ]
        is_own = any(each.file is file and each.body for each in found)
        foreign = {each.file for each in found if is_own and each.body and each.file is not file}
        return [each for each in found if each.file not in foreign]

    def alias(self, file: CppFile, name: str) -> tuple[CppFile, list[Node]] | None:
        """Returns the type that `using` or `typedef` gives this name, if only one does, here or else elsewhere."""
        found = []
        for other in self.files_with(name, file):
            for each in declarations_in(other):
                if each.name.text == name and each.type_nodes[0].beside(-1).text == "typedef":
                    found.append((other, list(each.type_nodes)))
            for node in other.nodes:
                if node.text == name and node.beside(-1).text == "using":
                    found.append((other, Declared(other, (), node, True).initial_value))
            if found and other is file:
                break
        return found[0] if len(found) == 1 and found[0][1] else None
