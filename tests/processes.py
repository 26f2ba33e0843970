"""Questions about live processes, any of which may end between being listed and being asked."""

import time
from contextlib import suppress

import psutil


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (answer := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return answer


def listening(pid):
    """The addresses on which a process or its descendants listen."""
    process = psutil.Process(pid)
    connections = process.net_connections()
    for child in process.children(recursive=True):
        with suppress(psutil.NoSuchProcess, psutil.AccessDenied):  # Linux denies access to one that is exiting
            connections += child.net_connections()
    return {found.laddr.ip for found in connections if found.status == psutil.CONN_LISTEN}


def has_ended(process):
    """A zombie has: in a container, nothing may be there to reap it."""
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
