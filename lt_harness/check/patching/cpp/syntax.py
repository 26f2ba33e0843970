"""C++ as the user wrote it, macros unexpanded: tokens that know their neighbours, and expressions made of them."""

import ast
import functools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from lt_harness.check.patching.edits import Edit, NoSafeEdit
from lt_harness.check.patching.texts import SourceText
from lt_harness.check.patching.triton import syntax as python
from lt_harness.model.cpp_text import COMMENT, STRING
from lt_harness.toolchain.extraction.preprocessing import blanked
from lt_harness.toolchain.extraction.tokens import Token, Unbalanced, tokenize

SUFFIXES = (".cu", ".cuh", ".cpp", ".cc", ".h", ".hh", ".hpp", ".inl")
KEYWORDS = {"return", "else", "if", "for", "while", "switch", "do", "case", "goto", "new", "delete", "define", "throw"}
INTEGER_TYPE = re.compile(r"(?:(?:const|unsigned|signed|int|long|short|char|uint|std|::|\w+_t) ?)+")
ASSIGNMENTS = ("=", "+=", "-=", "*=", "/=", "%=", "|=", "&=", "^=", "<<=")
# From the loosest to the tightest.
_LEVELS = (
    ASSIGNMENTS,
    ("?", ":"),
    ("||",),
    ("&&",),
    ("|", "^", "&"),
    ("==", "!="),
    ("<", ">", "<=", ">="),
    ("<<", ">>"),
    ("+", "-"),
    ("*", "/", "%"),
)
_PREFIXES = ("-", "+", "!", "~", "*", "&", "++", "--", "::")
_COMMENT = re.compile(rf"(?P<kept>{STRING}|'(?:\\.|[^'\\\n])')|{COMMENT}", re.DOTALL)
# A macro's definition stays, since it may be edited.
_DIRECTIVE = re.compile(r"\\(?=\r?\n)|^[ \t]*#(?![ \t]*define)(?:\\\r?\n|[^\n])*", re.MULTILINE)


@dataclass(eq=False)
class Node:
    """A token, or a pair of brackets with what they hold."""

    text: str
    start: int
    end: int
    group: "Node | None" = field(default=None, repr=False)
    index: int = 0
    inner: list["Node"] = field(default_factory=list, repr=False)

    def beside(self, step: int) -> "Node":
        """Returns a neighbour, or beyond the brackets a node with no text."""
        siblings = self.group.inner if self.group else []
        return siblings[self.index + step] if 0 <= self.index + step < len(siblings) else Node("", self.end, self.end)

    @property
    def is_name(self) -> bool:
        return self.text.isidentifier() and self.text not in KEYWORDS

    def within(self) -> Iterator["Node"]:
        for each in self.inner:
            yield each
            yield from each.within()

    def groups(self) -> Iterator["Node"]:
        """From the innermost outward."""
        group = self.group
        while group:
            yield group
            group = group.group


@dataclass(eq=False)
class Expression:
    """An operand with its prefixes and suffixes, or else a binary operation."""

    nodes: list[Node]
    operator: Node | None = None
    sides: tuple["Expression", ...] = ()
    parent: "Expression | None" = field(default=None, repr=False)

    @property
    def symbol(self) -> str:
        return self.operator.text if self.operator else ""


class CppFile:
    def __init__(self, source: SourceText) -> None:
        self.source, self.name = source, source.file
        text = code_of(source)
        try:
            tokens = tokenize(_DIRECTIVE.sub(lambda found: blanked(found[0]), text))
        except Unbalanced as error:
            raise NoSafeEdit(f"the bracket at {source.place(error.args[0])} has no partner") from None
        self.root = _tree(Token("", 0, len(text), tokens))
        self.nodes = list(self.root.within())
        self._expressions: dict[Node, Expression] = {}
        self._parsed: set[Node] = set()

    def node_at(self, offset: int) -> Node | None:
        return next((each for each in self.nodes if each.start >= offset), None)

    def quote(self, nodes: Sequence[Node]) -> str:
        return self.source.text[nodes[0].start : nodes[-1].end]

    def replace(self, nodes: Sequence[Node], text: str) -> Edit:
        return Edit(self.name, nodes[0].start, nodes[-1].end, text)

    def insert(self, offset: int, text: str) -> Edit:
        return Edit(self.name, offset, offset, text)

    def expression_of(self, node: Node) -> Expression | None:
        """Returns the operand that it is part of, or the operation that it is the operator of."""
        if node.group and node.group not in self._parsed:
            self._parsed.add(node.group)
            for run in _runs(node.group.inner):
                self._combine(run)
        return self._expressions.get(node)

    def whole(self, nodes: Sequence[Node]) -> Expression | None:
        """Returns the expression that these nodes make up."""
        found = self.expression_of(nodes[0]) if nodes else None
        while found and found.parent and found.nodes[-1].end < nodes[-1].end:
            found = found.parent
        return found

    def _combine(self, run: list[list[Node]]) -> Expression:
        """A run has operands, with an operator between each two."""
        nodes = [node for part in run for node in part]
        for level in _LEVELS:
            if positions := [position for position in range(1, len(run), 2) if run[position][0].text in level]:
                at = positions[0 if level is ASSIGNMENTS else -1]
                made = Expression(nodes, run[at][0], (self._combine(run[:at]), self._combine(run[at + 1 :])))
                made.sides[0].parent = made.sides[1].parent = self._expressions[run[at][0]] = made
                return made
        made = Expression(nodes)
        self._expressions |= dict.fromkeys(nodes, made)
        return made


@functools.lru_cache(maxsize=64)
def parsed(source: SourceText) -> CppFile:
    return CppFile(source)


def cuda_strings(source: SourceText) -> list[range]:
    """Returns where a Python file has CUDA source, as `load_inline` takes it."""
    file = python.parsed(source)
    strings = [each for each in python.nodes_of(file.tree, ast.Constant) if isinstance(each.value, str)]
    spans = [
        (file.start(each), file.quote(each)) for each in strings if re.search(r"__global__|Tensor.*\{", str(each.value))
    ]
    return [
        range(start + opening.end(), start + len(text) - 3)
        for start, text in spans
        if (opening := re.match(r"[rR]?('''|\"\"\")", text))
    ]


def code_of(source: SourceText) -> str:
    """Returns the text with spaces for its comments, and for all of a Python file that is not CUDA source."""
    text = source.text
    if source.file.endswith(".py"):
        text = blanked(text)
        for span in cuda_strings(source):
            text = text[: span.start] + source.text[span.start : span.stop] + text[span.stop :]
    return _COMMENT.sub(lambda found: found["kept"] or blanked(found[0]), text)


def _tree(token: Token) -> Node:
    """The tokenizer gives each `>` by itself, so those that touch are joined here, unless they close templates."""
    node, open_angles = Node(token.text, token.start, token.end), 0
    for each in token.inner:
        last = node.inner[-1] if node.inner else None
        if each.text == ">" and last and last.text in (">", ">>") and last.end == each.start and open_angles <= 0:
            last.text, last.end = last.text + ">", each.end
            continue
        if each.text == "<" and last and last.end == each.start:
            open_angles = max(open_angles, 0) + 1
        elif each.text in (">", ";"):
            open_angles = open_angles - 1 if each.text == ">" else 0
        child = _tree(each)
        child.group, child.index = node, len(node.inner)
        node.inner.append(child)
    return node


def closing_angle(opening: Node) -> Node | None:
    """Returns the `>` of template arguments, or None if this `<` compares."""
    depth, node = 0, opening
    while node.text not in ("", ";", "&&", "||", "?", "="):
        depth += {"<": 1, ">": -1, ">>": -2}.get(node.text, 0)
        if depth <= 0:
            return node if node.beside(1).text in ("(", "::", "<<<", "{") else None
        node = node.beside(1)
    return None


def is_type(nodes: Sequence[Node]) -> bool:
    return bool(INTEGER_TYPE.fullmatch(" ".join(each.text for each in nodes)))


def listed(nodes: Sequence[Node]) -> list[list[Node]]:
    """Splits at the commas that are not within template arguments."""
    parts: list[list[Node]] = [[]]
    depth = 0
    for node in nodes:
        if node.text == "<" and node.beside(-1).end == node.start and any(">" in each.text for each in nodes):
            depth += 1
        elif depth and node.text in (">", ">>"):
            depth = max(depth - len(node.text), 0)
        if node.text == "," and not depth:
            parts.append([])
        else:
            parts[-1].append(node)
    return parts if nodes else []


def _runs(nodes: list[Node]) -> Iterator[list[list[Node]]]:
    operators = {symbol for level in _LEVELS for symbol in level}
    position = 0
    while position < len(nodes):
        run: list[list[Node]] = []
        while (end := _operand_end(nodes, position)) > position:
            run.append(nodes[position:end])
            position = end
            if position == len(nodes) or nodes[position].text not in operators:
                break
            run.append([nodes[position]])
            position += 1
        if run:
            yield run if len(run) % 2 else run[:-1]
        else:
            position += 1


def _operand_end(nodes: list[Node], start: int) -> int:
    """Returns `start` if no operand begins there."""
    if start >= len(nodes):
        return start
    node = nodes[start]
    while node.text in _PREFIXES or (node.text == "(" and is_type(node.inner)):
        node = node.beside(1)
    is_condition = node.beside(-1).text in ("if", "for", "while", "switch")
    if is_condition or not (node.is_name or node.text[:1].isdigit() or node.text == "("):
        return start
    while True:
        following = node.beside(1)
        if following.text in ("(", "[", "++", "--"):
            node = following
        elif following.text in (".", "->", "::") and following.beside(1).is_name:
            node = following.beside(1)
        elif following.text == "<" and node.is_name and (closing := closing_angle(following)):
            node = closing
        else:
            return node.index + 1
