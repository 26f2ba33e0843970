"""Parses the -k expression: parts of names, joined with `and`, `or`, `not` and brackets, as in pytest."""

import re
from collections import deque
from collections.abc import Callable

from lt_harness.errors import UsageError

Matcher = Callable[[str], bool]
_DEEPEST = 50


def parse_name_filter(expression: str) -> Matcher:
    tokens = deque(re.findall(r"[()]|[^\s()]+", expression.casefold()))

    def refuse(problem: str) -> UsageError:
        return UsageError(f'-k {expression!r}: {problem}. Write it like -k "add and not (float16 or int8)".')

    def skip(token: str) -> bool:
        if not tokens or tokens[0] != token:
            return False
        tokens.popleft()
        return True

    def joined(word: str, part: Callable[[], Matcher]) -> list[Matcher]:
        parts = [part()]
        while skip(word):
            parts.append(part())
        return parts

    def either(depth: int) -> Matcher:
        options = joined("or", lambda: both(depth))
        return lambda name: any(option(name) for option in options)

    def both(depth: int) -> Matcher:
        demands = joined("and", lambda: term(depth))
        return lambda name: all(demand(name) for demand in demands)

    def term(depth: int) -> Matcher:
        if depth > _DEEPEST:
            raise refuse(f"it nests more than {_DEEPEST} deep")
        if skip("not"):
            negated = term(depth + 1)
            return lambda name: not negated(name)
        if skip("("):
            inner = either(depth + 1)
            if not skip(")"):
                raise refuse("a bracket is not closed")
            return inner
        if not tokens or tokens[0] in ("and", "or", ")"):
            raise refuse("a word is missing")
        word = tokens.popleft()
        return lambda name: word in name.casefold()

    if not tokens:
        return lambda name: True
    matcher = either(0)
    if tokens:
        raise refuse(f"`and` or `or` is missing before {tokens[0]!r}")
    return matcher
