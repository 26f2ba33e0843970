"""How findings speak of Triton."""

from lt_harness.sim.wording import Wording

TRITON_WORDING = Wording(
    block_noun="program",
    position="program {block}",
    thread="",
    silence="put `# {silencer}` on the line",
    widen_operand="widen an operand before the `{symbol}`, with `.to(tl.int64)` or `tl.cast(..., tl.int64)`",
    widen_target="keep it in tl.int64, and store it only in a tensor of torch.int64",
    widen_counter="count in a tensor of torch.int64",
    add_barrier="",
    size_shared_memory="",
)
