"""Which arguments of a call may be sizes, by what is called."""

import ast
import builtins
from collections.abc import Mapping

from lt_harness.check.audit.sizes import syntax
from lt_harness.model.python_names import last_name

SHAPE = "shape"
COUNT = "n"
DATA = "data"  # a size only as a list of offsets or lengths


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Every positional argument of these is an extent, or a whole shape.
FACTORIES = _set("empty zeros ones rand randn new_empty new_zeros new_ones make_tensor standard_normal random_sample")
RESHAPES = _set("view reshape expand repeat tile broadcast_to resize_")
_FROM_DATA = _set("tensor as_tensor array asarray LongTensor IntTensor new_tensor")
# The roles of the positional arguments, by how many there are. One that is no size has none.
_ROLES: dict[str, dict[int, tuple[str, ...]]] = {
    "arange": {1: ("end",), 2: ("", "end"), 3: ("", "end", "step")},
    "randperm": {1: ("n",)},
    "permutation": {1: ("n",)},
    "eye": {1: ("n",), 2: ("n", "m")},
    "linspace": {3: ("", "", "steps")},
    "full": {1: (SHAPE,), 2: (SHAPE, "fill_value")},
    "new_full": {2: (SHAPE, "fill_value")},
    "empty_strided": {2: (SHAPE, "stride")},
    "randint": {1: ("high",), 2: ("", "high"), 3: ("", "high", SHAPE)},
    "integers": {3: ("", "high", SHAPE)},
    "normal": {3: ("", "", SHAPE)},
    "uniform": {3: ("", "", SHAPE)},
    "Size": {1: (SHAPE,)},
    "topk": {1: ("k",), 2: ("", "k")},
    "one_hot": {2: ("", "num_classes")},
    "cdiv": {2: ("n", "")},
}
_FRAMEWORKS = _set("torch np numpy F math random st strategies pytest os sys time itertools triton tl mock logging")
_METHODS = _set(
    """size stride permute transpose swapaxes movedim squeeze unsqueeze flatten unflatten select narrow unbind chunk
    split sum mean prod max min amax amin argmax argmin any all std var norm cumsum cumprod logsumexp softmax
    log_softmax sort argsort flip roll gather scatter scatter_add index_select index_add index_copy index_fill
    masked_fill fill add sub mul div pow clamp clamp_min clamp_max clip round eq ne lt le gt ge where tril triu normal
    uniform to cuda type get pop insert append format index add_argument draw seed manual_seed default_rng RandomState
    Generator device subTest skipTest approx exit sleep"""
)


def takes_sizes(call: ast.Call) -> bool:
    """False for a call whose integers are axes, values, seeds and the like."""
    name = last_name(call).strip("_")
    if name.lower().startswith(("assert", "allclose", "isclose")) or "seed" in name.lower():
        return False
    if isinstance(call.func, ast.Name):
        return name == "dict" or not (hasattr(builtins, name) or name in ("size", "draw"))
    return name not in _METHODS and syntax.first_name(call.func) not in ("st", "strategies", "pytest")


def roles(call: ast.Call, functions: Mapping[str, syntax.Function]) -> list[str | None]:
    """Returns what each positional argument is: "" for no size, and None where that is not known."""
    name, count = last_name(call), len(call.args)
    is_own = isinstance(call.func, ast.Name) or syntax.first_name(call.func) in ("self", "cls")
    if isinstance(call.func, ast.Subscript):  # a launch
        name, is_own = last_name(call.func.value), True
        if name not in functions:
            return [None] * count
    if is_own and name in functions:
        names = [each for each in syntax.parameters(functions[name]) if each not in ("self", "cls")]
        is_starred = any(isinstance(each, ast.Starred) for each in call.args)
        return [names[number] if number < len(names) and not is_starred else None for number in range(count)]
    if name in FACTORIES or name in RESHAPES:
        is_whole = count == 1 and isinstance(call.args[0], ast.Tuple | ast.List)
        return [SHAPE] if is_whole else [f"{SHAPE}[{number}]" for number in range(count)]
    if name in _FROM_DATA:
        return ["" if number else DATA for number in range(count)]
    if name == "randint" and count == 2 and isinstance(call.args[1], ast.Tuple | ast.List):
        return ["high", SHAPE]
    if name in _ROLES:
        return list(_ROLES[name].get(count, [""] * count))
    is_function_of_framework = syntax.first_name(call.func) in _FRAMEWORKS and not name[:1].isupper()
    return [""] * count if is_function_of_framework else [None] * count


def makes_tensor(call: ast.Call) -> bool:
    name = last_name(call)
    return name in FACTORIES or name in _FROM_DATA or (name in _ROLES and name not in ("cdiv", "topk"))
