"""Feeds the tracker from the history of PyTorch's allocator, on a real GPU.

PyTorch keeps the latest events in a ring, and a snapshot has them with all live blocks. Undoing the events gives the
blocks as they were before the first, so each snapshot can be replayed by itself, whatever was lost before it.
"""

import functools
import os
import threading
import time
from pathlib import PurePath
from typing import Any

from lt_harness.measure import in_process
from lt_harness.measure.tracker import Block
from lt_harness.measure.usage import Usage
from lt_harness.model.allocations import UNKNOWN_SITE, AllocationSite, LineShare, site_of
from lt_harness.model.frames import is_users_file

Entry = dict[str, Any]  # an event or a block of a snapshot

RING_ENTRIES = 100_000
_POLL_SECONDS = 0.25
_OVERRUN = f"PyTorch's allocator history overran its {RING_ENTRIES:,} events"
_BACKWARD = "backward"


def follow(torch: Any) -> "AllocatorHistory":
    history = AllocatorHistory(torch.cuda)
    torch.cuda._lazy_call(history.start)  # once the program starts CUDA, which it may never do
    return history


class AllocatorHistory:
    def __init__(self, cuda: Any) -> None:
        self._cuda = cuda
        self._record = cuda.memory._record_memory_history
        self._tracker = in_process.start_tracker("cuda", self._finish)
        self._tracker.catch_up = self.catch_up
        self._lock = threading.RLock()
        self._pid: int | None = None  # of the process in which CUDA was started
        self._stopped = ""  # why the history is not ours to read
        self._most_requested = self._most_allocated = self._most_reserved = 0
        self._backward_site = UNKNOWN_SITE._replace(op=_BACKWARD)

        @functools.wraps(self._record)
        def hand_over(*args: Any, **options: Any) -> Any:
            with self._lock:
                if self._pid and not self._stopped:
                    self._record(None)
                self._stopped = "the program records PyTorch's allocator history itself"
            return self._record(*args, **options)

        cuda.memory._record_memory_history = hand_over

    def start(self) -> None:
        self._pid = os.getpid()
        in_process.announce_use()
        try:
            if not self._stopped:
                self._clear()
        except (RuntimeError, TypeError) as error:  # another allocator, or an old PyTorch
            self._stopped = f"PyTorch gave no allocator history ({error})"
        threading.Thread(target=self._poll, name="lt-harness", daemon=True).start()

    def catch_up(self) -> None:
        if self._pid != os.getpid():
            return
        with self._lock:
            if self._stopped:
                self._tracker.miss(self._stopped)
                return
            snapshot = self._cuda.memory._snapshot()
            self._clear()
            self._replay(snapshot)

    def look_for_new_peak(self) -> None:
        """A snapshot is slow, so it is taken only when the allocator's own count shows a new peak."""
        with self._lock:
            before = self._most_requested
            self._read_counters()
            if self._most_requested > before:
                self.catch_up()

    def _poll(self) -> None:
        while threading.main_thread().is_alive():
            time.sleep(_POLL_SECONDS)
            self.look_for_new_peak()

    def _clear(self) -> None:
        # With this context, an event that frees a block has the stack that allocated it.
        self._record("all", context="alloc", stacks="python", max_entries=RING_ENTRIES, clear_history=True)

    def _read_counters(self) -> None:
        """The program may reset them, so the largest readings are kept."""
        cards = [self._cuda.memory_stats(card) for card in range(self._cuda.device_count())]
        self._most_requested = max([self._most_requested, *(card.get("requested_bytes.all.peak", 0) for card in cards)])
        self._most_allocated = max(self._most_allocated, sum(card.get("allocated_bytes.all.peak", 0) for card in cards))
        self._most_reserved = max(self._most_reserved, sum(card.get("reserved_bytes.all.peak", 0) for card in cards))

    def _replay(self, snapshot: Entry) -> None:
        tracker, traces = self._tracker, snapshot["device_traces"]
        if any(len(trace) >= RING_ENTRIES for trace in traces):
            tracker.miss(_OVERRUN)
        events = [event for trace in traces for event in trace if event["action"] in ("alloc", "free_completed")]
        events.sort(key=lambda event: event["time_us"])
        at_start = _blocks_before(events, snapshot["segments"])
        for address, block in list(tracker.live.items()):
            size, frames = at_start.get(address, (None, []))
            if size != block.nbytes or _users_site(frames) not in (None, block.site):
                tracker.free(address)
        for address, (size, frames) in at_start.items():
            if address not in tracker.live:
                tracker.allocate(address, Block(_users_site(frames) or UNKNOWN_SITE, size))
        for event in events:
            if event["action"] == "alloc":
                tracker.allocate(
                    event["addr"], Block(self._site(event["frames"]), event["size"]), event["time_us"] / 1e6
                )
            else:
                tracker.free(event["addr"])

    def _site(self, frames: list[Entry]) -> AllocationSite:
        """Autograd's thread has no Python frames, but the call of backward has just allocated the first gradient."""
        site = _users_site(frames)
        if site and site.op == "autograd._make_grads":
            self._backward_site = site._replace(op=_BACKWARD)
        return site or self._backward_site

    def _finish(self, usage: Usage) -> None:
        with self._lock:
            self._read_counters()
        counters = {"allocated_bytes": self._most_allocated or None, "reserved_bytes": self._most_reserved or None}
        vars(usage).update(counters)
        if usage.peak_bytes is not None or not self._most_requested:
            return
        # A stretch of a long program that was lost does not matter if the allocator's own peak was seen elsewhere.
        is_seen = not self._stopped and self._tracker.program.ledger.peak.nbytes >= self._most_requested
        reason = self._tracker.program.gap
        vars(usage).update(vars(self._tracker.usage(self._tracker.program)), **counters)
        if not is_seen:
            usage.peak_bytes, usage.stacked, usage.peak_ms = self._most_requested, None, None
            usage.line_peaks, usage.reached_by = [], None
            usage.allocations = [LineShare("", 0, "", self._most_requested)]
            usage.notes = [f"The peak is the allocator's own count and has no lines, since {reason}."]
        if self._stopped:
            usage.held_bytes, usage.held = None, []


def _blocks_before(events: list[Entry], segments: list[Entry]) -> dict[int, tuple[int, list[Entry]]]:
    """Return the size and the frames of each block that was alive before these events, by its address."""
    blocks = {
        block["address"]: (block["requested_size"], block.get("frames", []))
        for segment in segments
        for block in segment["blocks"]
        if block["state"] != "inactive"
    }
    for event in reversed(events):
        if event["action"] == "alloc":
            blocks.pop(event["addr"], None)
        else:
            blocks[event["addr"]] = event["size"], event["frames"]
    return blocks


def _users_site(frames: list[Entry]) -> AllocationSite | None:
    """Frames come innermost first. They name no operator, so PyTorch's innermost function stands for it."""
    for depth, frame in enumerate(frames):
        if is_users_file(frame["filename"]):
            calls = ((each["filename"], each["line"], each["name"]) for each in frames[depth:])
            return site_of(
                (call for call in calls if is_users_file(call[0])), _function_name(frames[0]) if depth else ""
            )
    return None


def _function_name(frame: Entry) -> str:
    file = PurePath(frame["filename"])
    return f"{file.parent.name if file.stem == '__init__' else file.stem}.{frame['name']}"
