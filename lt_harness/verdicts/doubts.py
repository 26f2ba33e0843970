"""Whatever was made up, skipped or cut short. One table says how each kind is worded and what it costs a verdict."""

from dataclasses import dataclass
from enum import Flag, StrEnum, auto
from typing import Self

from lt_harness.model.places import Place


class Cost(Flag):
    """What a doubt takes away."""

    NOTHING = 0
    CLEAN = auto()  # a fault may have been missed
    DATA_FINDINGS = auto()  # a finding for which odd inputs are enough may be a false one
    ALL_FINDINGS = auto()
    UPPER_BOUND = auto()  # a GPU may take more memory than was counted
    LOWER_BOUND = auto()  # a GPU may take less


_ANY_FIGURE = Cost.UPPER_BOUND | Cost.LOWER_BOUND
_USE_REAL_VALUES = "To settle it, check that code with tensors under 32 MiB, which have real values"


class DoubtKind(StrEnum):
    cost: Cost
    wording: str  # a template, which may use {what} and {at}
    remedy: str  # what would settle it

    def __new__(cls, name: str, cost: Cost = Cost.NOTHING, wording: str = "", remedy: str = "") -> Self:
        kind = str.__new__(cls, name)
        kind._value_, kind.cost, kind.wording, kind.remedy = name, cost, wording, remedy
        return kind

    NOTHING_RAN = ("nothing-ran", Cost.CLEAN, "{what}")
    CUT_SHORT = ("cut-short", Cost.CLEAN | Cost.UPPER_BOUND, "{what}")
    UNSUPPORTED = (
        "unsupported",
        Cost.CLEAN | Cost.UPPER_BOUND,
        "the virtual GPU does not support {what}{at}",
        "Leave that part out of the run, or run it on a card",
    )
    REFUSED_CALL = (  # the program may go on with memory or a handle that the call never filled
        "refused-call",
        Cost.CLEAN | Cost.DATA_FINDINGS | Cost.UPPER_BOUND,
        "the virtual GPU does not support {what}{at}",
        "Leave that part out of the run, or run it on a card",
    )
    UNFINISHED = ("unfinished", Cost.CLEAN, "{what}", "A smaller size may finish")
    GUESSED_LAUNCH = (
        "guessed-launch",
        Cost.CLEAN | Cost.ALL_FINDINGS,
        "there is no verdict while {what}",
        "Correct each, and take it out of `guesses`",
    )
    UNSET_VARIABLES = (
        "unset-variables",
        Cost.CLEAN | Cost.ALL_FINDINGS,
        "there is no verdict: the kernel read variables that nothing had set: {what}",
        "Give each the value that host code copies into it, under [variables] in the launch file",
    )
    UNKNOWN_INDICES = (
        "unknown-indices",
        Cost.CLEAN | Cost.DATA_FINDINGS,
        "not even the range is known of the indices in {what}, launched{at}",
        "To settle it, make them on the GPU as random integers or as a range, or clamp them to their range",
    )
    LOOSE_INDICES = ("loose-indices", Cost.DATA_FINDINGS, "the values of {what} were made up")
    UNREACHED = (
        "unreached",
        Cost.CLEAN,
        "made-up values of {what}, launched{at}",
        "To settle it, give values with a known range, such as those of `rand` or `randint`",
    )
    UNCONFIRMED = ("unconfirmed", Cost.CLEAN, "this may come from {what}")
    DEPENDS_ON_DATA = (
        "depends-on-data",
        Cost.CLEAN,
        "nothing is known of a large input, and random values in it give this: {what}",
        "To settle it, give values with a known range, such as those of `rand` or `randint`",
    )
    UNCOUNTED = (
        "uncounted",
        Cost.CLEAN,
        "only a sample of the data was read{at}, and the rest decides whether {what}",
        "To settle it, give the output the length and the type that any data would fit",
    )
    MADE_UP_BRANCH = (
        "made-up-branch",
        Cost.CLEAN | _ANY_FIGURE,
        "a value that was made up decides what runs{at} ({what})",
        _USE_REAL_VALUES + ", or take the condition out",
    )
    MADE_UP_SIZE = (
        "made-up-size",
        Cost.CLEAN | Cost.DATA_FINDINGS | _ANY_FIGURE,
        "an integer that was not computed is read{at}, and may set a size ({what})",
        _USE_REAL_VALUES + ", or give that size as a number",
    )
    PLAUSIBLE_SIZE = (
        "plausible-size",
        Cost.DATA_FINDINGS | _ANY_FIGURE,
        "made-up data may set a size{at} ({what}); it is one that the program could have had, but not the only one",
    )
    LARGEST_SIZE = (
        "largest-size",
        Cost.LOWER_BOUND,
        "unknown data may set a size{at}, and the largest was taken ({what})",
    )
    MADE_UP_KEEPING = (
        "made-up-keeping",
        _ANY_FIGURE,
        "a value that was made up decides what is kept{at} ({what})",
        _USE_REAL_VALUES + ", or take the condition out",
    )
    MADE_UP_READ = (
        "made-up-read",
        Cost.NOTHING,
        "made-up values reached the host{at} ({what}), so what was printed or asserted of them proves nothing",
    )
    # An audit's search leaves these.
    NEVER_GROWN = (
        "never-grown",
        Cost.CLEAN,
        "no size in its tests makes the tensors of {what} grow",
        "Give a test a size that does, as a number in its code or with `lt.size`",
    )
    SIZE_STUCK = (
        "size-stuck",
        Cost.CLEAN,
        "a size could grow no further: {what}",
        "Let the test take that size, or declare its limit in `size-limits`",
    )
    FIXED_INDICES = (
        "fixed-indices",
        Cost.CLEAN,
        "the indices that go into {what} do not grow with the tensor that they index",
        "Let its test draw them from that tensor's size, as with `randint`",
    )
    HANDED_OVER = (
        "handed-over",
        Cost.CLEAN,
        "it was not taken far, since {what}",
        "Give its test the other sizes that it may meet",
    )
    BRANCH_NOT_TAKEN = (
        "branch-not-taken",
        Cost.CLEAN,
        "no test takes the branch{at}, which has {what}",
        "Add a test that does",
    )
    ROWS_LEFT = ("rows-left", Cost.CLEAN, "only {what}", "Choose the others with -k")
    OUT_OF_TRIALS = ("out-of-trials", Cost.CLEAN, "the search gave up: {what}", "Audit fewer rows at a time, with -k")
    COMPILED_LIBRARY = (  # many programs load one and never call it
        "compiled-library",
        Cost.NOTHING,
        "the virtual GPU does not support the compiled kernels of {what}, loaded{at}",
        "Leave that library out of the run, or run it on a card",
    )
    RAN_EAGERLY = (
        "ran-eagerly",
        Cost.CLEAN | _ANY_FIGURE,
        "{what} failed to compile here and ran eagerly{at}, so its fused kernels were neither checked nor counted",
        "To settle it, run it on a card; or set TORCH_COMPILE_DISABLE=1 to ask about the eager code",
    )
    UNJUDGED = (
        "unjudged",
        Cost.CLEAN,
        "a kernel that torch.compile generated{at} could not be judged ({what})",
        "To settle it, give its indices a known range; or set TORCH_COMPILE_DISABLE=1 to ask about the eager code",
    )
    NOT_COMPILED = (
        "not-compiled",
        Cost.NOTHING,
        "an audit runs compiled functions eagerly, so the kernels that {what} generates were not checked",
        "To check them, run `lt-harness check` at your largest size",
    )
    NOT_TUNED = (
        "not-tuned",
        Cost.NOTHING,
        "on a card, the code that is compiled{at} may differ: there Inductor {what}",
    )
    TAKEN_AS_FINITE = ("taken-as-finite", Cost.NOTHING, "made-up floats were taken to be finite{at} ({what})")
    TAKEN_AS_RIGHT = (
        "taken-as-right",
        Cost.NOTHING,
        "made-up values were taken to equal what they are compared with{at} ({what}), so that check proves nothing",
    )
    UNUSED_SPACE = ("unused-space", Cost.NOTHING, "check that this is meant, since nothing fills the gap: {what}")
    TUNED_IN_PLACE = (
        "tuned-in-place",
        Cost.NOTHING,
        "the argument {what} was updated more than once{at}, as it is when a GPU's autotuner tries a new key",
        "If that is not meant, name it in `restore_value` or `reset_to_zero`",
    )
    NOT_CHECKED = ("not-checked", Cost.NOTHING, "{what}")


UNSUPPORTED_KINDS = (DoubtKind.UNSUPPORTED, DoubtKind.REFUSED_CALL)
MADE_UP_ON_HOST = (
    DoubtKind.MADE_UP_BRANCH,
    DoubtKind.MADE_UP_SIZE,
    DoubtKind.PLAUSIBLE_SIZE,
    DoubtKind.LARGEST_SIZE,
    DoubtKind.MADE_UP_KEEPING,
    DoubtKind.MADE_UP_READ,
)


@dataclass(frozen=True)
class Doubt:
    kind: DoubtKind
    what: str
    place: Place | None = None

    def costs(self, cost: Cost) -> bool:
        return bool(self.kind.cost & cost)

    @property
    def forbids_clean(self) -> bool:
        return self.costs(Cost.CLEAN)

    @property
    def reason(self) -> str:
        """The doubt as a clause, for use within a sentence."""
        return self.kind.wording.format(what=self.what, at=f" at {self.place}" if self.place else "")

    def sentence(self) -> str:
        """The doubt, and then what would settle it."""
        reason = self.reason
        if not self.kind.wording.startswith("{"):  # a name keeps its case
            reason = reason[0].upper() + reason[1:]
        return " ".join(f"{part.removesuffix('.')}." for part in (reason, self.kind.remedy) if part)
