"""The starter project, and `[tool.lt-harness]`."""

import pytest
from running import lt_harness, read_rows, run

from lt_harness.errors import UsageError
from lt_harness.settings import project_defaults


@pytest.fixture
def project(tmp_path):
    assert lt_harness("init", "my kernels", cwd=tmp_path).returncode == 0
    return tmp_path / "my kernels"


def test_it_passes_at_once_and_catches_a_narrow_index(project, tmp_path):
    assert run(tmp_path / "unit", "unit", cwd=project).status == 0
    assert lt_harness("nightly", tmp_path / "history", "--device=sim", cwd=project).returncode == 0
    assert lt_harness("baseline", "unit", "nightly", "--check", cwd=project).returncode == 0
    workflows = project / ".github/workflows"
    assert "lt-harness ab " in (workflows / "pull-request.yml").read_text()
    assert "lt-harness history " in (workflows / "nightly.yml").read_text()

    kernel = project / "ops/scale_rows.cu"
    kernel.write_text(kernel.read_text().replace("index_t(blockIdx.x)", "int(blockIdx.x)"))
    broken = run(tmp_path / "broken", "nightly", "-k", "over-2p31", cwd=project, device="sim")
    assert broken.status == 1
    assert "scale_rows.cu:4" in broken.row("scale_rows-over-2p31", "int64", "sim")["detail"]


def test_it_overwrites_nothing(project):
    for file in ("pyproject.toml", "reports/baseline.csv"):
        (project / file).write_text("# mine")
    (project / "ops/scale_rows.cu").unlink()
    done = lt_harness("init", ".", cwd=project)
    assert [line for line in done.stdout.splitlines() if line.startswith("wrote")] == ["wrote ops/scale_rows.cu"]
    assert (project / "pyproject.toml").read_text() == (project / "reports/baseline.csv").read_text() == "# mine"


def test_defaults_apply_and_the_command_line_wins(project, tmp_path):
    (project / "pyproject.toml").write_text(
        '[tool.lt-harness]\nsuites = ["nightly"]\ndevices = "SIM"\nbuilds = ["auto"]\nseed = 9'
    )
    assert lt_harness("run", "-k", "2p30", "--seed", 3, "--out", tmp_path / "run", cwd=project / "ops").returncode == 0
    assert [(row["build"], row["device"], row["seed"]) for row in read_rows(tmp_path / "run")] == [("auto", "sim", 3)]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("device = 'cpu'", "did you mean 'devices'"),
        ("builds = ['int16']", "must be a list of int32, int64, auto"),
        ("seed = true", "must be a whole number"),
        ("timeout = nan", "must be a number of seconds"),
        ("seed = ", "line 2"),
    ],
)
def test_a_bad_setting_is_named(tmp_path, line, words):
    (tmp_path / "pyproject.toml").write_text(f"[tool.lt-harness]\n{line}\n")
    with pytest.raises(UsageError, match=words):
        project_defaults(tmp_path)
