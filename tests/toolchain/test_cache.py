"""The compile cache: damage, a full disk, odd headers, and edits within one process."""

import os
import resource
import shutil
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest
from running import REPO

import lt_harness as lt
from lt_harness.devices.catalogue import open_backend
from lt_harness.devices.cpu.kernels import load_cpu_kernel
from lt_harness.errors import UsageError
from lt_harness.model.kernels import Kernel
from lt_harness.model.launches import Launch
from lt_harness.sim.cuda.compiler import load_program
from lt_harness.toolchain.cache import cached, source_digest, with_headers

DAMAGE = {
    "emptied": lambda file: file.write_bytes(b""),
    "cut": lambda file: os.truncate(file, file.stat().st_size // 2),
    "zeroed": lambda file: file.write_bytes(bytes(file.stat().st_size)),
    "missing": lambda file: file.unlink(),
    "folder-gone": lambda file: shutil.rmtree(file.parent),
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("name", ["inner/code", ".manifest.json"])
def test_a_damaged_entry_is_rebuilt_once(tmp_path, monkeypatch, name, damage):
    monkeypatch.setenv("LT_HARNESS_CACHE", str(tmp_path))
    builds = []

    def build(folder):
        builds.append(folder)
        (folder / "inner").mkdir()
        (folder / "inner/code").write_text("machine code")

    DAMAGE[damage](cached(["key"], build) / name)
    for _ in range(2):
        assert (cached(["key"], build) / "inner/code").read_text() == "machine code"
    assert len(builds) == 2
    assert len(list(tmp_path.iterdir())) == 1


@contextmanager
def little_room():
    """No file can grow past 4 KiB, here or in a child process."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_check_ends_with_status_2_on_a_full_disk(tmp_path):
    command = [sys.executable, "-B", "-m", "lt_harness", "check", "tests/data/kernel-cases/take-rows/good/launch.toml"]
    with little_room():
        env = os.environ | {"LT_HARNESS_CACHE": str(tmp_path)}
        done = subprocess.run(command, cwd=REPO, env=env, capture_output=True, text=True)
    assert (done.returncode, "Traceback" in done.stderr) == (2, False), done.stderr
    assert f"cannot write the compile cache {tmp_path}" in done.stderr


def test_a_full_disk_is_not_blamed_on_the_kernel(tmp_path, monkeypatch):
    monkeypatch.setenv("LT_HARNESS_CACHE", str(tmp_path))
    kernel = Kernel(REPO / "tests/data/collectives.cu", "collectives")
    with pytest.raises(UsageError, match="Free some space"), little_room():
        load_cpu_kernel(replace(kernel, defines=(("NOT_YET_LOADED", "1"),)), "int64", False)


def test_what_only_looks_like_a_header_is_passed_over(tmp_path):
    (tmp_path / "dangling.h").symlink_to("gone.h")
    (tmp_path / "loop.h").symlink_to("loop.h")
    (tmp_path / "folder.h").mkdir()
    (tmp_path / "k.cu").write_text(f'#include BY_MACRO\n#include "dangling.h"\n#include "{"long" * 100}.h"\n')
    before = source_digest(tmp_path / "k.cu")
    (tmp_path / "gone.h").write_text("// back again")
    assert source_digest(tmp_path / "k.cu") != before


def test_load_program_sees_an_edit(tmp_path):
    for declared, size in (("int", 4), ("double", 8)):
        (tmp_path / "k.cu").write_text(f"__global__ void k({declared} x) {{}}")
        assert load_program(Kernel(tmp_path / "k.cu", "k"), "int64").parameters[0].type.size == size


@pytest.mark.parametrize("device", ["cpu", "sim"])
def test_a_backend_sees_an_edited_header(tmp_path, device):
    backend = open_backend(device)
    (tmp_path / "k.cu").write_text('#include "value.h"\n__global__ void k(int* y) { *y = VALUE; }')
    for value in (1, 2):
        (tmp_path / "value.h").write_text(f"#define VALUE {value}")
        y = backend.load(lt.Random(1, "int32").values(0, 0))
        launch = Launch(Kernel(tmp_path / "k.cu", "k"), "int64", (1, 1, 1), (1, 1, 1), (y,))
        backend.prepare([launch])
        backend.launch(launch)
        assert np.asarray(backend.elements(y)[()]).tolist() == [value]


def test_a_macros_header_counts_but_only_one_that_is_named_is_read(tmp_path):
    (tmp_path / "far/away").mkdir(parents=True)
    (pasted := tmp_path / "far/away/pasted.h").write_text("// one")
    (tmp_path / "named.h").touch()
    (plain := tmp_path / "plain.cu").write_text('#include "named.h"')
    (source := tmp_path / "k.cu").write_text('#define NAMED "named.h"\n#include NAMED\n#include PASTE(far, pasted)')
    assert set(with_headers(source, ())) == {source, tmp_path / "named.h"}
    before = source_digest(source), source_digest(plain)
    pasted.write_text("// another")
    assert source_digest(source) != before[0] and source_digest(plain) == before[1]
