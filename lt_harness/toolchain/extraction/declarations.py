"""Splits code into declarations without knowing its types. Where in doubt, a declaration gets more names."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from lt_harness.toolchain.extraction.tokens import Token, between_commas, closing_angle, text_at, words

OPERATOR = "operator"  # the name of every overloaded operator
TYPE_WORDS = {"void", "bool", "char", "short", "int", "long", "signed", "unsigned", "float", "double", "auto"}
_CLASS_KEYS = {"struct", "class", "union", "enum"}
_SPECIFIERS = _CLASS_KEYS | {"static", "inline", "__inline", "__inline__", "extern", "const", "volatile", "constexpr"}
_SPECIFIERS |= {"template", "typename", "typedef", "using", "namespace", "friend", "explicit", "virtual", "mutable"}
_SPECIFIERS |= {"__restrict", "__restrict__", "noexcept", "final", "override", "try", "__extension__"}
_ATTRIBUTES = {"__attribute__", "__declspec", "alignas", "noexcept", "throw", "asm", "__asm__"}
_AFTER_A_NAME = {"(", "[", "{", "=", ";", ",", ":", ""}


@dataclass(eq=False)
class Declaration:
    tokens: Sequence[Token]
    namespace: tuple[str, ...]
    outline: list[Token]  # the tokens without attributes and template arguments, up to a function's body
    attributes: set[str]
    understood: bool  # false if a `<` was not a bracket

    @property
    def start(self) -> int:
        return self.tokens[0].start

    @property
    def end(self) -> int:
        return self.tokens[-1].end

    def has(self, *keywords: str) -> bool:
        return any(token.text in keywords for token in self.outline)

    @functools.cached_property
    def words(self) -> set[str]:
        return words(self.tokens)

    @functools.cached_property
    def names(self) -> set[str]:
        """All that it may declare."""
        if not self.understood:
            return self.words - _SPECIFIERS - TYPE_WORDS
        outline, names, in_value = self.outline, set(), False
        for position, token in enumerate(outline):
            following = text_at(outline, position + 1)
            in_value = token.text == "=" or (in_value and token.text != ",")
            if token.text == ":" and self.name:  # a constructor's initialisers
                break
            if in_value:
                continue
            if token.is_word and (following in _AFTER_A_NAME or text_at(outline, position - 1) in _CLASS_KEYS):
                names.add(token.text)
            elif token.text == "(" and (following in ("(", "[") or not _is_name(outline, position - 1)):
                names |= words(token.inner)  # as in `int (*table)[4]`
            elif token.text == "{" and (self.has("enum") or text_at(outline, position - 1) == "union"):
                names |= words(token.inner)
        return names - _SPECIFIERS - TYPE_WORDS - {"static_assert"}

    @functools.cached_property
    def name(self) -> Token | None:
        """Of a function."""
        calls = _calls(self.outline)
        return self.outline[calls[-1]] if calls and self.understood and not self.has("typedef", "using") else None

    @property
    def body(self) -> Token | None:
        """Of a function."""
        return self.tokens[-1] if self.name and self.tokens[-1].text == "{" else None

    @property
    def parameters(self) -> Sequence[Token]:
        """Of a function."""
        return self.outline[_calls(self.outline)[-1] + 1].inner

    @property
    def template_parameters(self) -> list[Sequence[Token]]:
        is_template = (text_at(self.tokens, 0), text_at(self.tokens, 1)) == ("template", "<")
        return between_commas(self.tokens[2 : closing_angle(self.tokens, 1)]) if is_template else []

    @property
    def is_instantiation(self) -> bool:
        first = 1 if self.tokens[0].text == "extern" else 0
        return text_at(self.tokens, first) == "template" and text_at(self.tokens, first + 1) != "<"

    @property
    def is_specialisation(self) -> bool:
        return any((first.text, second.text) == ("<", ">") for first, second in pairwise(self.tokens[:3]))

    @property
    def is_using_directive(self) -> bool:
        return (text_at(self.tokens, 0), text_at(self.tokens, 1)) == ("using", "namespace")

    @property
    def macro_arguments(self) -> set[str]:
        """If it starts with the call of a macro that no header has defined, which could declare anything."""
        first = self.outline[0].text if self.outline else ""
        return words(self.outline[1].inner) if _may_be_macro(first) and text_at(self.outline, 1) == "(" else set()

    @property
    def words_before_name(self) -> list[str]:
        """Of a function, without specifiers and qualifiers: its return type, and any undefined macros."""
        return [
            token.text
            for token, following in pairwise(self.outline[: _calls(self.outline)[0] + 1])
            if token.is_word and token.text not in _SPECIFIERS and following.text != "::"
        ]

    @functools.cached_property
    def is_host_function(self) -> bool:
        """Beyond doubt: no word in it can be an undefined macro that stands for __device__."""
        if not self.name or self.attributes & {"device", "global"} or self.has("constexpr") or self.is_specialisation:
            return False
        if len(_calls(self.outline)) > 1 or (not self.body and self.has("const")):  # `const T x(1);`
            return False
        types = self.words_before_name
        count = sum(each not in TYPE_WORDS for each in types) + (not TYPE_WORDS.isdisjoint(types))
        is_deduction_guide = count == 0 and self.has("->")
        return count <= 1 and not is_deduction_guide and not any(map(_may_be_macro, types))

    @functools.cached_property
    def members(self) -> list["Declaration"]:
        bodies = [token for token in self.outline if token.text == "{"]
        is_class = bodies and not self.name and self.has("struct", "class", "union") and not self.has("enum")
        return list(declarations(bodies[0].inner, self.namespace)) if is_class else []


def declarations(tokens: Sequence[Token], namespace: tuple[str, ...] = ()) -> Iterator[Declaration]:
    """Those within namespaces and `extern "C"` blocks too. The brackets of these belong to no declaration."""
    start = 0
    while start < len(tokens):
        if tokens[start].text in ("public", "protected", "private"):
            start += 2
            continue
        found = _next_declaration(tokens, start, namespace)
        start += len(found.tokens)
        texts = [token.text for token in found.outline]
        if texts[-1:] == ["{"] and "namespace" in texts:
            inner = (each for each in texts[texts.index("namespace") + 1 :] if each.isidentifier())
            yield from declarations(found.tokens[-1].inner, (*namespace, *inner))
        elif _opens_linkage(found.outline):
            yield from declarations(found.tokens[-1].inner, namespace)
        else:
            yield found


def _next_declaration(tokens: Sequence[Token], start: int, namespace: tuple[str, ...]) -> Declaration:
    outline: list[Token] = []
    attributes: set[str] = set()
    depth, assigned, position = 0, False, start
    while position < len(tokens):
        token, previous = tokens[position], text_at(tokens, position - 1) if position > start else ""
        text, position = token.text, position + 1
        if text == ";" or (depth and text == "{" and (previous == "(" or any(t.text == ";" for t in token.inner))):
            break
        if text in _ATTRIBUTES and text_at(tokens, position) == "(":
            attributes |= words(tokens[position].inner)
            position += 1
        elif text == "<" and not assigned:
            depth += 1
        elif depth:
            depth -= text == ">"
        elif text != "[" or text_at(token.inner, 0) != "[":
            outline.append(token)
            assigned = assigned or text == "="
            if text == OPERATOR:
                position = _after_operator(tokens, position)
            elif text == "{" and not assigned and _ends_declaration(outline):
                break
    return Declaration(tokens[start:position], namespace, outline, attributes, understood=not depth)


def _after_operator(tokens: Sequence[Token], position: int) -> int:
    position += 1  # the first token of its symbol may be `()`
    while text_at(tokens, position) not in ("(", ";", ""):
        position += 1
    return position


def _ends_declaration(outline: Sequence[Token]) -> bool:
    """Whether the braces at its end are a function's or a namespace's. A class or an initialiser goes on to a `;`."""
    texts = [token.text for token in outline]
    if "namespace" in texts or _opens_linkage(outline):
        return True
    is_initialiser = ":" in texts and _is_name(outline, len(outline) - 2)
    is_class = not _CLASS_KEYS.isdisjoint(texts) and _is_name(outline, len(outline) - 2) and "->" not in texts
    return "(" in texts and not is_initialiser and not is_class


def _opens_linkage(outline: Sequence[Token]) -> bool:
    return [token.text[:6] for token in outline[-3:]] in (["extern", '"C"', "{"], ["extern", '"C++"', "{"])


def _calls(outline: Sequence[Token]) -> list[int]:
    """The positions of the names that parameters follow."""
    found = []
    for position, (token, following) in enumerate(pairwise(outline)):
        if token.text in ("=", "->", ":"):
            break
        if token.text in _CLASS_KEYS and text_at(outline, position + 2) in ("{", ":"):
            return []  # whatever came before was a macro
        if following.text == "(" and _is_name(outline, position) and text_at(following.inner, 0) not in ("*", "&"):
            found.append(position)
    return found


def _is_name(outline: Sequence[Token], position: int) -> bool:
    text = text_at(outline, position)
    return text.isidentifier() and text not in _SPECIFIERS and text not in TYPE_WORDS and text != "decltype"


def _may_be_macro(word: str) -> bool:
    return (word.isupper() and len(word) > 1) or (word.startswith("__") and word.endswith("__"))
