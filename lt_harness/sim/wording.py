"""The words of a finding that belong to the kernel's language. Each front end has its own."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Wording:
    """Each text is a template for `str.format`, which may use the names in its comment."""

    block_noun: str  # what a grid is made of
    position: str  # who was running: {block} and {thread}, each as (x, y, z)
    thread: str  # another member of the same block: {thread}, as (x, y, z)
    silence: str  # how to mark a line as deliberate: {silencer}
    widen_operand: str  # how to do an operation in 64 bits: {symbol}, such as "*"
    widen_target: str  # how to keep a value from being narrowed: {target}
    widen_counter: str  # how to count in 64 bits
    add_barrier: str  # how to end a race in shared memory
    size_shared_memory: str  # how to stay within dynamic shared memory
