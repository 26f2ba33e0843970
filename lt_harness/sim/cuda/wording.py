"""How findings speak of CUDA C++."""

from lt_harness.sim.wording import Wording

CUDA_WORDING = Wording(
    block_noun="block",
    position="block {block}, thread {thread}",
    thread="thread {thread}",
    silence="put `// {silencer}` on the line",
    widen_operand="cast an operand to int64_t before the `{symbol}`",
    widen_target="widen {target} to int64_t",
    widen_counter="count in unsigned long long",
    add_barrier="put __syncthreads() between the two, or __syncwarp() if they are in one warp",
    size_shared_memory="size the launch's dynamic shared memory by the types that the kernel keeps there, "
    "index_t included",
)
