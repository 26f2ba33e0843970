"""What the names in a test say about its integers."""

import functools
import re
from pathlib import PurePath

_LARGEST_AXIS = 4
_NEVER = re.compile(
    r"(.* )?(seeds?|[ar]?tol|tolerance|eps|axis|axes|perm|permutation|device|gpu|rank|world size|port|timeout|idx|id"
    r"|index|iters?|iterations|reps?|warmups?|trials|runs|epochs|retries|warps|stages|version|capability|major|minor"
    r"|precision|decimals?|places|verbose|alpha|beta|scale|temperature|lr|bits|low|min|mean|std|diagonal|ndim)"
    r"|(expected|warmup|seed)( .*)?"
)
_AXIS_IF_SMALL = re.compile(r"((start|end|reduce|reduction|cat|split|scatter|gather) )?dims?( \d)?")
_OFFSETS = re.compile(r"(.* )?(cu|offs|offsets?|indptr|ptrs?|bounds|boundaries|ends|starts)( .*)?")
_LENGTHS = re.compile(r"(.* )?(\w*lens|\w*lengths|splits|counts|(split|group|m) sizes|len list|per \w+)")
_POSITIONS = re.compile(r"(.* )?(slots|slot mapping|indices|ids|idxs|positions|locs|(block|page) tables?)")
_REFERENCE = re.compile(r"(.* )?(refs?|references?|naive|golden|eager|baseline|expected|wanted)( .*)?|(py)?torch .*")
_REFERENCE_FILE = re.compile(r"naive(_\w+)?|references?|refs?|(?!test)\w+_(ref|naive)")


def may_be_size(name: str, value: int) -> bool:
    words = _words(name)
    return (
        value > 0 and not _NEVER.fullmatch(words) and not (value <= _LARGEST_AXIS and _AXIS_IF_SMALL.fullmatch(words))
    )


def names_offsets(name: str) -> bool:
    return bool(_OFFSETS.fullmatch(_words(name))) and not names_shape(name)


def names_lengths(name: str) -> bool:
    return bool(_LENGTHS.fullmatch(_words(name)))


def names_positions(name: str) -> bool:
    return bool(_POSITIONS.fullmatch(_words(name)))


def names_tile(name: str) -> bool:
    return bool({"block", "tile"} & {*_words(name).split()})


def names_shape(name: str) -> bool:
    return _words(name).endswith("shape")


def names_reference(name: str) -> bool:
    """Whether a function or a class of this name works out what a kernel is compared with."""
    return bool(_REFERENCE.fullmatch(_words(name))) and not name.lower().startswith("test")


def names_reference_file(file: str) -> bool:
    return bool(_REFERENCE_FILE.fullmatch(PurePath(file).stem))


@functools.cache
def _words(name: str) -> str:
    """Returns the last part of a name such as `options[numHeads][0]` as plain words: `num heads`."""
    last = [part for part in re.split(r"[.\[\]]", name) if part and not part.isdigit()][-1:]
    return " ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", "".join(last))).lower()
