"""Chooses a template kernel's arguments: the user's, else those of its launch, else a guess."""

import ast
import contextlib
import re

from lt_harness.check.drafting.arithmetic import Arithmetic, Sizes, name_and_default
from lt_harness.check.drafting.scope import LexicalScope
from lt_harness.check.drafting.survey import FoundKernel, LaunchSite, Survey, Tokens
from lt_harness.check.expressions import BadExpression, evaluate
from lt_harness.errors import CompileError
from lt_harness.sim import size_of
from lt_harness.toolchain.extraction.declarations import TYPE_WORDS
from lt_harness.toolchain.extraction.tokens import spelled

_WORD = re.compile(r"(?<![\w:])[A-Za-z_]\w*")


class Instance:
    """The host's own template parameters get the same values, so that `sizeof(T)` agrees with the kernel."""

    def __init__(self, survey: Survey, kernel: FoundKernel, site: LaunchSite | None, given: list[Tokens]) -> None:
        self.guesses: list[str] = []
        self._survey, self._site = survey, site
        self._scope = LexicalScope(site.scopes if site else [[]], survey.declarations)
        self._open = {name_and_default(each)[0]: each for each in site.function.template_parameters} if site else {}
        self._chosen: dict[str, str] = {}
        launched, arguments = site.template_arguments if site else [], list(map(spelled, given))
        for number, parameter in enumerate(kernel.template_parameters):
            name, default = name_and_default(parameter)
            at_launch = launched[number] if number < len(launched) else ()
            if number >= len(arguments):
                if not at_launch and (default or any(token.text == "..." for token in parameter)):
                    break
                arguments.append(self._argument(parameter, at_launch))
            if len(at_launch) <= 1 and not self._is_known(alias := spelled(at_launch) or name):
                self._chosen.setdefault(alias, arguments[number])
        self.name = kernel.name + (f"<{', '.join(arguments)}>" if kernel.template_parameters else "")

    def arithmetic(self, sizes: Sizes) -> Arithmetic:
        numbers = {"true": "1", "false": "0"}
        chosen = {name: numbers.get(value, value) for name, value in self._chosen.items()}
        bound = {name: ast.Constant(int(value)) for name, value in chosen.items() if value.isdecimal()}
        offset = self._site.offset if self._site else 0
        return Arithmetic(self._scope, offset, sizes, self._type_name, self._constant, bound)

    def _constant(self, tokens: Tokens) -> int | None:
        with contextlib.suppress(CompileError):
            return size_of(f"char[{self._type_name(tokens)}]", self._survey.kernel, "int64")
        return None

    def _argument(self, parameter: Tokens, at_launch: Tokens) -> str:
        (name, default), text = name_and_default(parameter), spelled(at_launch)
        kind = [token.text for token in parameter[: len(parameter) - len(default)] if token.text != "const"]
        if kind[0] in ("typename", "class") or "(" in kind:
            return self._type_name(at_launch) if at_launch else self._guess(name, _likely_type(name))
        if text in ("true", "false") or text in self._chosen:
            return self._chosen.get(text, text)
        is_number = kind[0] in TYPE_WORDS or kind[0].endswith(("_t", "uint"))
        if at_launch and is_number and kind[0] != "bool":
            with contextlib.suppress(BadExpression):
                return str(evaluate(ast.unparse(self.arithmetic(Sizes()).value(at_launch, name)), {}))
        if at_launch and all(map(self._is_known, _WORD.findall(text))):
            return _WORD.sub(lambda word: self._qualified(word[0]), text)
        if kind[0] == "bool" or not is_number:
            return self._guess(name, "false" if kind[0] == "bool" else f"{self._qualified(kind[0])}(0)")
        return self._guess(name, "32")

    def _type_name(self, tokens: Tokens, before: int | None = None) -> str:
        """As it is spelled outside the function."""

        def outside(found: re.Match[str]) -> str:
            word = found[0]
            if word in self._chosen:
                return self._chosen[word]
            local = LexicalScope(self._scope.blocks, ()).definition([word], before or tokens[0].start)
            if local and len(local.values) == 1:  # `using word = ...;`
                return self._type_name(local.values[0], local.offset)
            if self._is_known(word):
                return self._qualified(word)
            guess = (
                self._argument(self._open[word], ()) if word in self._open else self._guess(word, _likely_type(word))
            )
            return self._chosen.setdefault(word, guess)

        return _WORD.sub(outside, spelled(tokens))

    def _is_known(self, word: str) -> bool:
        is_built_in = word in self._survey.source.library_words or word in TYPE_WORDS or word == "index_t"
        is_declared = any(word in each.names or word in each.namespace for each in self._survey.declarations)
        return word not in self._open and (is_built_in or is_declared or not word.isidentifier())

    def _qualified(self, word: str) -> str:
        namespace = next((each.namespace for each in self._survey.declarations if word in each.names), ())
        return "::".join((*namespace, word))

    def _guess(self, name: str, value: str) -> str:
        self.guesses.append(f"{name} = {value}")
        return value


def _likely_type(name: str) -> str:
    return "index_t" if re.search("index|idx|offset", name, re.IGNORECASE) else "float"
