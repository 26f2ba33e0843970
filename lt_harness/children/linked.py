"""Starts a process of the harness's own in the background, with a pipe to it."""

import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from multiprocessing import Pipe
from pathlib import Path
from typing import IO


class LinkedChild:
    def __init__(
        self,
        command: Sequence[str],
        environment: Mapping[str, str] | None = None,
        folder: Path | None = None,
        output: IO[bytes] | None = None,
    ) -> None:
        """The descriptor of the child's end of `link` is added to `command`."""
        self.link, their_end = Pipe()
        with their_end:
            self.process = subprocess.Popen(
                [*command, str(their_end.fileno())],
                env=environment,
                cwd=folder,
                pass_fds=[their_end.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,  # Ctrl-C is for this process, and killing takes the child's children too
            )

    def kill(self) -> None:
        """Any thread may call this."""
        if not self.link.closed:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)

    def stop(self) -> None:
        self.kill()
        self.link.close()
        self.process.wait()
