"""The ways in which a command or a case ends badly. Each message is written for the user."""

from enum import IntEnum

INTERRUPTED = 130  # the exit status after Ctrl-C, as shells give it


class Exit(IntEnum):
    OK = 0
    FAILURE = 1
    USAGE = 2
    NO_VERDICT = 3


class UsageError(Exception):
    """Bad usage, input or environment: exit 2, with no traceback."""


class Fault(Exception):
    """The operator under test is wrong, so its case fails."""


class CompileError(Fault):
    """A kernel does not compile. The message holds the compiler's diagnostics."""


class NotSupported(CompileError):
    """A kernel uses a part of CUDA that this device lacks. That is no fault of the operator, and gives no verdict."""


class DeviceLost(Fault):
    """A fault that leaves the device unusable until its process exits."""


class Refused(Exception):
    """The build cannot index a tensor of this size, and declining is the right answer."""

    def __init__(self, message: str, shape: tuple[int, ...] = ()) -> None:
        super().__init__(message)
        self.shape = shape
        self.step = ""  # in a chain, the step that asked for the tensor


class DoesNotFit(Exception):
    """The case needs more memory than is free."""


class LeftOut(Exception):
    """The case is not for this device or revision, so it is skipped."""


class Inconclusive(Exception):
    """The check that was planned did not finish."""


class TooLargeForHost(BaseException):
    """Ends a grown run of a test. It is no Exception, so that the test does not take it for its own."""
