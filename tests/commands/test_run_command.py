"""`run`, `info` and the pytest front, as a user meets them."""

import json
import shutil
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata

import numpy as np
import pytest
from running import FAULTY_PROJECT, REPO, lt_harness, read_rows, run

from lt_harness.devices import catalogue
from lt_harness.errors import UsageError
from lt_harness.measure.host import cgroup_headroom
from lt_harness.run.discovery.name_filter import parse_name_filter

SUITE = "import lt_harness as lt\nCASES = [lt.Case({op!r}, [lt.Random(4)]{rest})]\n"


@pytest.fixture
def project(tmp_path):
    (tmp_path / "suites/unit").mkdir(parents=True)
    (tmp_path / "ops").mkdir()
    return tmp_path


def record(file, meta=None, **arrays):
    data = np.arange(6, dtype=np.float32).reshape(2, 3)
    np.savez(file, **{"in0": data, "out0": data.T, "meta": json.dumps(meta or {"op": "transpose"})} | arrays)
    return file


def test_a_suite_name_outside_any_project_is_refused_with_a_hint(tmp_path):
    done = lt_harness("run", "unit", cwd=tmp_path)
    assert done.returncode == 2
    assert "--shipped" in done.stderr


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("import lt_harness\nimport nothing_here", "suites/unit/a.py:2: ModuleNotFoundError"),
        ("CASES = [", "suites/unit/a.py:1: SyntaxError"),
        ("cases = []", "must define CASES"),
        (SUITE.format(op="topkk", rest=""), "did you mean 'topk'"),
        (SUITE.format(op="abs", rest="") + "CASES *= 2", "at suites/unit/a.py:2 are both named 'abs-float32-4'"),
        (SUITE.format(op="abs", rest=", {'f': lambda: 0}"), "plain data"),
    ],
)
def test_a_broken_suite_is_exit_2_with_its_place(project, text, words):
    (project / "suites/unit/a.py").write_text(text)
    done = lt_harness("run", "unit", "--device", "cpu", cwd=project)
    assert done.returncode == 2
    assert words in done.stderr


def test_selecting_nothing_is_exit_3(tmp_path):
    assert run(tmp_path / "run", "unit", "-k", "no-such-case").status == 3


def test_an_earlier_run_is_never_overwritten(tmp_path):
    case = record(tmp_path / "t.npz")
    first, second = run(tmp_path / "run", case), run(tmp_path / "run", case, "--seed", 5)
    assert (first.status, second.status) == (0, 2)
    assert second.rows == first.rows


@pytest.mark.skipif(catalogue.has_nvidia_gpu(), reason="there is a GPU")
def test_a_missing_device_is_exit_2_and_info_says_why(tmp_path):
    done = lt_harness("run", "memory", "--device", "cpu", "--device", "cuda", "--out", tmp_path / "run")
    assert done.returncode == 2
    assert "cuda device is not available" in done.stderr
    assert not (tmp_path / "run").exists()
    lines = {line.split()[0]: line for line in lt_harness("info").stdout.splitlines()}
    assert "unavailable: CUDA finds no usable GPU" in lines["cuda"]
    assert "rss" in lines["cpu"]


def test_a_gpu_without_cupy_is_not_passed_over(monkeypatch):
    monkeypatch.setattr(catalogue, "has_nvidia_gpu", lambda: True)
    monkeypatch.setattr(catalogue, "has_cupy", lambda: False)
    with pytest.raises(UsageError, match="--device cpu"):
        catalogue.choose_devices([])


def test_recorded_cases_in_any_layout_pass_and_wrong_ones_fail(tmp_path):
    data = np.arange(6, dtype=np.float32).reshape(2, 3)
    record(tmp_path / "big-endian.npz", in0=np.asfortranarray(data.astype(">f4")))
    record(tmp_path / "one-bit-off.npz", out0=np.nextafter(data.T, 9))
    ran = run(tmp_path / "run", tmp_path, "--build", "int32")
    assert {row["case"]: row["status"] for row in ran.rows} == {"big-endian": "passed", "one-bit-off": "failed"}


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda file: file.write_bytes(record(file).read_bytes()[:200]), "not a zip file"),
        (lambda file: record(file, in0=np.array([{}])), "Object arrays cannot be loaded"),
        (lambda file: record(file, meta=["topk"]), "`meta` must be"),
        (lambda file: record(file, in2=np.ones(1)), "`in1` is missing"),
        (lambda file: np.savez(file, in0=np.ones(1), meta='{"op": "abs"}'), "no `out0`"),
    ],
)
def test_a_damaged_recorded_case_is_exit_2(tmp_path, damage, words):
    damage(tmp_path / "case.npz")
    done = lt_harness("run", "case.npz", cwd=tmp_path)
    assert done.returncode == 2
    assert "case.npz" in done.stderr
    assert words in done.stderr


def test_a_projects_operator_shadows_the_shipped_one_and_header_edits_are_seen(project):
    (project / "suites/unit/a.py").write_text(SUITE.format(op="abs", rest=""))
    (project / "ops/abs.cu").write_text('#include "answer.h"\n__global__ void k(float* y) { y[threadIdx.x] = ANSWER; }')
    (project / "ops/abs.py").write_text(
        "import lt_harness as lt\n@lt.operator(reference=lambda x: x * 0 + 42)\ndef abs(dev, x):\n"
        "    y = dev.empty(4, 'float32')\n"
        "    dev.launch(lt.Source(__file__[:-2] + 'cu').kernel('k'), 1, 4, y)\n    return y\n"
    )
    for answer, status in ((42, 0), (41, 1)):
        (project / "ops/answer.h").write_text(f"#define ANSWER {answer}")
        with ThreadPoolExecutor() as pool:  # two runs race to fill the cache
            runs = pool.map(lambda out: run(out, "unit", cwd=project / "ops"), [project / f"{answer}{n}" for n in "ab"])
            assert [ran.status for ran in runs] == [status, status]


def test_a_chain_names_the_step_that_is_wrong(tmp_path):
    shutil.copytree(FAULTY_PROJECT, tmp_path / "p")
    (tmp_path / "p/ops/chains.py").write_text(
        "import lt_harness as lt\nfrom .faulty import twice\n@lt.chain\ndef thrice(dev, x):\n"
        "    return twice(dev, twice(dev, twice(dev, x), fault='nan'))\n"
    )
    (tmp_path / "p/suites/chain.py").write_text(SUITE.format(op="thrice", rest="").replace("(4)", "(9)"))
    for device in ("cpu", "sim"):
        (row,) = run(tmp_path / device, "suites/chain.py", "--build", "int32", cwd=tmp_path / "p", device=device).rows
        assert "step 2 (twice): output 0 is wrong at [5]" in row["detail"]


def test_pytest_collects_the_same_cases_and_fails_where_run_does(tmp_path):
    def pytest_output(*arguments, cwd):
        command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "--lt-device=cpu", *arguments]
        return subprocess.run(command, cwd=cwd, capture_output=True, text=True).stdout

    collected = {
        line.split("::")[1]
        for line in pytest_output("--co", "suites/unit/views.py", cwd=REPO).splitlines()
        if "::" in line
    }
    ran = run(tmp_path / "run", "suites/unit/views.py")
    assert collected == {f"{row['case']}[{row['build']}-cpu]" for row in ran.rows}
    output = pytest_output("suites/faults", "-k", "int32 and (first or nan or known)", cwd=FAULTY_PROJECT)
    assert "1 failed, 1 passed" in output
    assert "1 xfailed" in output
    assert "Reproduce: lt-harness run" in output


def test_the_wheel_runs_its_own_suites_in_any_folder(tmp_path):
    subprocess.run([sys.executable, "-m", "build", "-wn", "-o", tmp_path, REPO], check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    assert [folder.name for folder in (tmp_path / "site").iterdir() if "dist-info" not in folder.name] == ["lt_harness"]
    env = {"PYTHONPATH": str(tmp_path / "site")}
    assert str(tmp_path / "site/lt_harness/shipped") in lt_harness("info", cwd=tmp_path, env=env).stdout
    done = lt_harness("run", "--shipped", "unit", "-k", "rising", "--device=cpu", "--out=run", cwd=tmp_path, env=env)
    assert done.returncode == 0
    assert len(read_rows(tmp_path / "run")) == 4


def test_help_loads_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "lt_harness", "--help"]
    imported = {
        line.split("|")[-1].strip()
        for line in subprocess.run(command, capture_output=True, text=True).stderr.splitlines()
    }
    assert "click" in imported
    assert not imported & {"numpy", "pandas", "rich", "pytest"}


@pytest.mark.parametrize(
    ("expression", "chosen"),
    [("", "abc"), ("A or b", "ab"), ("not a and not b", "c"), ("a or b and c", "a"), ("not (a or k=5)", "b")],
)
def test_selection(expression, chosen):
    matches = parse_name_filter(expression)
    assert "".join(name[0] for name in ("a", "b", "c-k=5") if matches(name)) == chosen


@pytest.mark.parametrize("expression", ["a b", "a and", "(a", "a)", "(" * 5000])
def test_a_malformed_selection_is_refused(expression):
    with pytest.raises(UsageError):
        parse_name_filter(expression)


def test_a_containers_limit_counts_even_when_a_parent_group_sets_it(tmp_path):
    (tmp_path / "self").write_text("0::/pod/job\n")
    (tmp_path / "pod/job").mkdir(parents=True)
    (tmp_path / "pod/job/memory.max").write_text("max\n")
    for name, text in {"max": "1000", "current": "700", "stat": "anon 500\ninactive_file 150\n"}.items():
        (tmp_path / f"pod/memory.{name}").write_text(text)
    assert list(cgroup_headroom(tmp_path / "self", tmp_path)) == [450]


def test_a_host_library_runs_on_cpu_and_is_skipped_elsewhere(project):
    (project / "suites/unit/a.py").write_text(SUITE.format(op="negate", rest=""))
    (project / "ops/negate.py").write_text(
        "import numpy, lt_harness as lt\n@lt.operator(reference=lambda x: -x)\ndef negate(dev, x):\n"
        "    y = dev.empty(x.shape, x.dtype)\n    dev.call_on_host(numpy.negative, x, y)\n    return y\n"
    )
    assert [run(project / device, "unit", cwd=project, device=device).status for device in ("cpu", "sim")] == [0, 3]


@pytest.mark.skipif(not any(metadata.distributions(name="mkl")), reason="the optional mkl wheel is not installed")
def test_the_mkl_example(tmp_path):
    ran = run(tmp_path / "run", "unit", cwd=REPO / "examples/mkl")
    assert [row["status"] for row in ran.rows] == ["passed"] * 20
