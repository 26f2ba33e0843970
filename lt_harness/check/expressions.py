"""The integer expressions of a launch file. They are parsed, and never given to `eval`."""

import ast
import itertools
import operator
import re
import warnings
from collections.abc import Callable, Mapping

LONGEST = 500
_MOST_BITS = 192
_MOST_LISTED = 30
_OPERATORS: dict[type[ast.AST], Callable[..., int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}
_SIZEOF = re.compile(r"\bsizeof\s*\(([\w\s:<>,*]+)\)")


class BadExpression(Exception):
    pass


class BuildNames(dict[str, int]):
    """The names of one build, in which types have sizes too."""

    def __init__(self, names: Mapping[str, int], size_of: Callable[[str], int]) -> None:
        super().__init__(names)
        self.size_of = size_of


def evaluate(text: str, names: Mapping[str, int]) -> int:
    if len(text) > LONGEST:
        raise BadExpression(f"an expression may have {LONGEST} characters, and this one has {len(text):,}")
    try:
        with warnings.catch_warnings(action="ignore"):
            one_line = " ".join(text.split())
            # A C type is not Python, so it goes in quotes.
            tree = ast.parse(_SIZEOF.sub(r'sizeof("\1")', one_line), mode="eval")
        return _value(tree.body, names)
    except (SyntaxError, ValueError) as error:
        raise BadExpression(f"{text!r} is not an expression: {error.args[0]}") from None
    except ZeroDivisionError:
        raise BadExpression(f"{text!r} divides by zero") from None
    except (RecursionError, MemoryError):
        raise BadExpression(f"{text[:40]!r}... is nested too deeply") from None
    except BadExpression as error:
        raise BadExpression(f"in {text!r}, {error}") from None


def _value(node: ast.expr, names: Mapping[str, int]) -> int:
    match node:
        case ast.Constant(value=int() as value) if not isinstance(value, bool):
            result = value
        case ast.Name(id=name):
            if name not in names:
                known = ", ".join(itertools.islice(names, _MOST_LISTED))
                if len(names) > _MOST_LISTED:
                    known += ", ..."
                raise BadExpression(f"{name} is not a size; there are {known}")
            result = names[name]
        case ast.UnaryOp(op=op, operand=operand) if type(op) in _OPERATORS:
            result = _OPERATORS[type(op)](_value(operand, names))
        case ast.BinOp(op=ast.Div()):
            raise BadExpression("`/` does not say how to round; write a // b or cdiv(a, b)")
        case ast.BinOp(op=ast.BitXor()):
            raise BadExpression("`^` is not allowed; write a power as a ** b")
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
            first, second = _value(left, names), _value(right, names)
            if isinstance(op, ast.Pow | ast.LShift | ast.RShift) and not 0 <= second <= _MOST_BITS:
                raise BadExpression(f"an exponent or shift must be from 0 to {_MOST_BITS}, not {second:,}")
            result = _OPERATORS[type(op)](first, second)
        case ast.Call(func=ast.Name(id="cdiv"), args=[dividend, divisor], keywords=[]):
            result = -(-_value(dividend, names) // _value(divisor, names))
        case ast.Call(func=ast.Name(id="min" | "max" as name), args=[_, _, *_] as arguments, keywords=[]):
            result = (min if name == "min" else max)(_value(argument, names) for argument in arguments)
        case ast.Call(func=ast.Name(id="sizeof"), args=[ast.Constant(value=str() as type_name)], keywords=[]):
            if not isinstance(names, BuildNames):
                raise BadExpression("a size is the same in every build, so put sizeof where the size is used")
            if not _SIZEOF.fullmatch(f"sizeof({type_name})"):
                raise BadExpression("sizeof takes the name of a type")
            result = names.size_of(type_name.strip())
        case ast.Compare(left=left, ops=[comparison], comparators=[right]) if type(comparison) in _OPERATORS:
            result = int(_OPERATORS[type(comparison)](_value(left, names), _value(right, names)))
        case ast.IfExp(test=test, body=chosen, orelse=other):
            result = _value(chosen if _value(test, names) else other, names)
        case _:
            allowed = "integers, sizes, + - * // % ** << >> & |, comparisons, a if c else b, min, max, cdiv and sizeof"
            raise BadExpression(f"`{ast.unparse(node)}` is not allowed; use {allowed}")
    if result.bit_length() > _MOST_BITS:
        raise BadExpression(f"`{ast.unparse(node)}` is too large: it has over {_MOST_BITS} bits")
    return result
