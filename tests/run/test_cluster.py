"""`--scheduler`, against a real Dask scheduler and workers on loopback."""

import csv
import socket

import psutil
import pytest
from gated import all_passed, copy_project, open_gates, outcomes, started, supervisor_at
from local_cluster import LocalCluster
from processes import listening, wait_until
from running import lt_harness, read_rows, run

MEMORY = {"small": "MEMORY=100e6", "big": "MEMORY=4e9"}


@pytest.fixture(scope="module")
def scheduler(tmp_path_factory):
    with LocalCluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


@pytest.fixture
def cluster(scheduler):
    for name in scheduler.workers.keys() - MEMORY.keys():
        scheduler.kill(name)
    for name in MEMORY.keys() - scheduler.workers.keys():
        scheduler.add_worker(name, MEMORY[name], threads=3 if name == "big" else 1)
    scheduler.settle()
    return scheduler


@pytest.fixture
def project(tmp_path):
    return copy_project(tmp_path / "project")


def test_a_case_runs_here_or_where_there_is_room_or_on_sim_as_planned(cluster, project):
    (project / "middle.crash").touch()
    options = "unit", "--build=int64", "--scheduler", cluster.address, "--memory=100MB"
    ran = run(project / "run", *options, cwd=project, device="cpu")
    places = {row["case"]: row["worker"] for row in ran.rows if row["device"] == "cpu"}
    assert places == {"first": "local", "large": "big", "huge": "local", "middle": "local", "last": "local"}
    large, huge = (ran.row(case, device="cpu") for case in ("large", "huge"))
    assert (large["status"], large["peak_bytes"], large["memory_source"]) == ("passed", 2**26, "rss")
    assert huge["status"] == "skipped" and "nor is there room on" in huge["detail"]
    assert ran.row("huge", device="sim")["stands_in_for"] == "cpu"
    assert "Ran on big: 1 passed" in ran.stdout

    (project / "middle.crash").unlink()
    lt_harness("plan", *options, "--device=cpu", "--out=plan", cwd=project)
    with (project / "plan/plan.csv").open() as file:
        assert {row["case"]: row["where"] for row in csv.DictReader(file)} == places | {"huge": "sim"}


def test_a_case_that_crashes_leaves_the_dask_worker_alive(cluster, project):
    (project / "first.crash").touch()
    options = "-k", "first or last", "--build=int64", "--scheduler", cluster.address, "--jobs=0"
    ran = run(project / "run", "unit", *options, cwd=project, device="cpu")
    assert outcomes(project / "run") == [("first", "cpu", "crashed"), ("last", "cpu", "passed")]
    assert {row["worker"] for row in ran.rows} <= set(MEMORY)
    assert all(worker.poll() is None for worker in cluster.workers.values())
    wait_until(lambda: not any(psutil.Process(worker.pid).children() for worker in cluster.workers.values()))


def test_a_killed_worker_loses_no_result_and_repeats_none(cluster, project):
    with started(project, "--device=sim", "--scheduler", cluster.address, closed=["middle"]) as client:
        pid = supervisor_at(project, "middle")
        assert listening(client.pid) == set()
        assert listening(cluster.scheduler.pid) == listening(pid) == {"127.0.0.1"}
        (victim,) = [name for name, worker in cluster.workers.items() if worker.pid == pid]
        cluster.kill(victim)
        open_gates(project)
        assert f"lost the worker {victim}" in client.communicate()[1]
    assert client.returncode == 0
    assert outcomes(project / "run") == all_passed("sim")


def test_a_case_waits_for_the_only_worker_with_room_to_be_replaced(cluster, project):
    options = "--device=cpu", "--case=large", "--jobs=0", "--scheduler", cluster.address
    cluster.kill("small")
    cluster.settle()
    with started(project, *options, closed=["large"]) as client:
        supervisor_at(project, "large")
        cluster.kill("big")
        open_gates(project)
        cluster.add_worker("big", MEMORY["big"])
        client.communicate()
    assert outcomes(project / "run") == [("large", "cpu", "passed")]


def test_a_worker_uses_its_own_copy_of_the_project_only_if_that_is_the_same(cluster, project, tmp_path):
    for name in MEMORY:
        cluster.kill(name)
    copy = copy_project(tmp_path / "copy")
    cluster.add_worker("elsewhere", cwd=copy)
    cluster.settle()
    options = "unit", "--case=first", "--build=int64", "--scheduler", cluster.address
    (copy / "first.crash").touch()
    assert run(tmp_path / "same", *options, cwd=project, device="sim").rows[0]["status"] == "crashed"

    (copy / "first.crash").unlink()
    (copy / "kernels/twice.cu").write_text((copy / "kernels/twice.cu").read_text().replace("2 *", "2.0f *"))
    ran = run(tmp_path / "other", *options, cwd=project, device="sim")
    assert (ran.status, ran.rows) == (2, [])
    assert "the worker elsewhere: its code is not the same as here: kernels/twice.cu differs" in ran.stderr


def test_an_operator_that_changes_during_the_run_stops_it(cluster, project):
    with started(project, "--device=sim", "--scheduler", cluster.address, closed=["last"]) as client:
        supervisor_at(project, "last")
        with (project / "ops/gated.py").open("a") as file:
            file.write("# edited\n")
        open_gates(project)
        assert "ops/gated.py differs" in client.communicate()[1]
    assert client.returncode == 2
    assert "last" not in {row["case"] for row in read_rows(project / "run")}


def test_a_run_whose_scheduler_dies_is_finished_without_it(project, tmp_path):
    with LocalCluster(tmp_path) as doomed:
        doomed.add_worker("only")
        with started(project, "--device=sim", "--scheduler", doomed.address, closed=["middle"]) as client:
            supervisor_at(project, "middle")
            doomed.scheduler.kill()
            errors = client.communicate()[1]
    assert client.returncode == 2 and "lost the Dask scheduler" in errors and "Traceback" not in errors
    assert lt_harness("run", "--resume", "run", cwd=project).returncode == 0
    assert outcomes(project / "run") == all_passed("sim")


def test_an_unreachable_scheduler_is_exit_2_and_leaves_no_run(project):
    with socket.create_server(("127.0.0.1", 0)) as server:
        closed = f"tcp://127.0.0.1:{server.getsockname()[1]}"
    for address, words in ((closed, f"cannot reach a Dask scheduler at {closed}"), ("", "--scheduler is empty")):
        ran = run(project / "run", "unit", "--scheduler", address, cwd=project, device="sim")
        assert ran.status == 2 and words in ran.stderr
    assert not (project / "run").exists()


def test_a_gpu_that_is_declared_in_lower_case_gets_its_cases(cluster, project):
    cluster.add_worker("lower", "gpu=1", env={"CUDA_VISIBLE_DEVICES": "999"})
    cluster.settle()
    with started(
        project, "--device=cuda", "--case=first", "--jobs=0", "--scheduler", cluster.address, closed=[]
    ) as client:
        errors = client.communicate(timeout=120)[1]
    assert "the worker lower: " in errors and "cuda" in errors, "only the worker can know that it has no such GPU"
