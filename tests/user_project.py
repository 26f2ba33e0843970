import os
import shutil
import subprocess
import sys

from running import REPO

KERNEL = """
__global__ void scale(float* y, const float* x, index_t n) {
  index_t i = (index_t)blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = 2 * x[i];
}
"""
OPERATOR = """
from pathlib import Path

import lt_harness as lt
import tuning

KERNELS = lt.Source(Path(__file__).with_suffix(".cu"))


@lt.operator(reference=lambda x: 2 * x)
def scale(dev, x):
    y, scratch = dev.empty(x.shape, x.dtype), dev.empty(tuning.WORKSPACE, "int8")
    dev.launch(KERNELS.kernel("scale"), -(-x.size // 128), 128, y, x, x.size)
    return y
"""
SUITE = """
import lt_harness as lt

CASES = [lt.Case("scale", [lt.Random((size,))], name=f"scale-{size}") for size in SIZES]
"""


class Project:
    """A user's repository with one operator. Its own package `tuning` is importable as after an editable install."""

    def __init__(self, root):
        self.root = root
        self.env = {"PYTHONPATH": os.pathsep.join([str(root / "src"), str(REPO)]), "PYTHON": sys.executable}
        self.write("ops/scale.cu", KERNEL)
        self.write("ops/scale.py", OPERATOR)
        self.write("src/tuning.py", "WORKSPACE = 10000\n")
        self.write(".gitignore", "__pycache__/\n")
        self.set_cases(100)
        shutil.copytree(REPO / "ci", root / "ci")
        self.git("init", "-q", "-b", "main")
        self.commit()

    def write(self, name, text):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text(text)

    def edit(self, name, old, new):
        text = (self.root / name).read_text()
        assert old in text
        self.write(name, text.replace(old, new))

    def set_cases(self, *sizes):
        self.write("suites/unit/scale.py", SUITE.replace("SIZES", str(sizes)))

    def git(self, *arguments):
        # Maintenance would go on in the background, and its lock file would come and go under a test's eyes.
        settings = ["user.name=test", "user.email=", "commit.gpgsign=false", "maintenance.auto=false"]
        command = ["git", *(word for setting in settings for word in ("-c", setting)), *map(str, arguments)]
        return subprocess.check_output(command, cwd=self.root, text=True).strip()

    def commit(self):
        self.git("add", "-A")
        self.git("commit", "-qm", "A change")
        return self.git("rev-parse", "HEAD")

    def run(self, *command, **env):
        command = list(map(str, command))
        return subprocess.run(command, cwd=self.root, env=os.environ | self.env | env, capture_output=True, text=True)
