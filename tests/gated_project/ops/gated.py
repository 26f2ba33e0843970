"""An operator that a test can stop at a known moment. Its kernel lies outside ops/, as real projects' do."""

import os
import signal
import time
from pathlib import Path

import lt_harness as lt

ROOT = Path(__file__).parents[1]
KERNELS = lt.Source(ROOT / "kernels/twice.cu")


@lt.operator(reference=lambda x, **params: 2 * x)
def gated(dev, x, *, name, scratch_mib=0):
    """Waits while NAME.closed exists, having put its supervisor's PID into NAME.reached."""
    if (ROOT / f"{name}.crash").exists():
        os.kill(os.getpid(), signal.SIGKILL)
    if (ROOT / f"{name}.closed").exists():
        (ROOT / f"{name}.reached").write_text(str(os.getppid()))
    while (ROOT / f"{name}.closed").exists():
        time.sleep(0.01)
    dev.empty(scratch_mib * 2**20, "int8")
    y = dev.empty(x.shape, x.dtype)
    dev.launch(KERNELS.kernel("twice"), 1, 32, y, x, x.size)
    return y
