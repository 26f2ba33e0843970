"""Under `profile --virtual`, `torchrun` starts rank 0 alone, and no rendezvous: see pytorch/ranks.py."""

import os
import subprocess
from collections.abc import Callable
from typing import Any

from lt_harness.measure import in_process
from lt_harness.virtual import patches

ONE_RANK_VARIABLE = "LT_HARNESS_ONE_RANK"


def install() -> None:
    if in_process.FOLDER:
        patches.replace({"torch.distributed.launcher.api.launch_agent": _launch_first_rank})


def _launch_first_rank(config: Any, entry: Callable[..., Any] | str, args: list[Any], **options: Any) -> dict[int, Any]:
    nodes, on_each = config.max_nodes, config.nproc_per_node
    variables = {
        **dict.fromkeys(("RANK", "LOCAL_RANK", "GROUP_RANK", "ROLE_RANK", "TORCHELASTIC_RESTART_COUNT"), 0),
        **dict.fromkeys(("WORLD_SIZE", "ROLE_WORLD_SIZE"), nodes * on_each),
        "LOCAL_WORLD_SIZE": on_each,
        "GROUP_WORLD_SIZE": nodes,
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": 29500,
        "TORCHELASTIC_RUN_ID": config.run_id or "none",
        ONE_RANK_VARIABLE: 1,
    }
    os.environ.update({name: str(value) for name, value in variables.items()})
    words = patches.find("torch.distributed.elastic.utils.macros").substitute(args, "0")
    if callable(entry):
        return {0: entry(*words)}
    if status := subprocess.run([entry, *words], close_fds=False, check=False).returncode:
        raise SystemExit(status if status > 0 else 128 - status)
    return {0: None}
