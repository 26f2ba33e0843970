"""The workflows that `init` writes. The comment's own script runs here, against a stand-in for `gh`."""

import json
import os
import subprocess
import sys
import textwrap
import zipfile
from importlib import metadata

import pytest
from made_up import invoke

from lt_harness.commands.install_source import install_source

GH = """#!/bin/sh
echo "$@" >>calls
case "$1 $2" in
  "run list") echo 77 ;;
  "run download") mkdir audit; echo '$(touch owned) a fault' >audit/comment.md ;;
  "api --paginate") echo "$EARLIER" ;;
esac
"""


def workflow_of(folder, *options):
    assert invoke("init", "--audit", folder, *options).exit_code == 0
    return (folder / ".github/workflows/audit.yml").read_text()


def test_a_local_copy_travels_as_a_wheel_and_nothing_else_is_needed(tmp_path):
    (tmp_path / "test").mkdir()
    workflow = workflow_of(tmp_path)
    (wheel,) = tmp_path.glob(".github/*.whl")
    assert f'SOURCE: ".github/{wheel.name}"' in workflow and 'TESTS: "test"' in workflow
    assert "vars." not in workflow and "secrets." not in workflow and "@INSTALL@" not in workflow
    assert {"lt_harness/commands/audit_workflow.yml", "lt_harness/version.py"} < set(zipfile.ZipFile(wheel).namelist())
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-q", "--no-index", "--no-deps", "--dry-run", wheel], check=True
    )
    assert (tmp_path / "audit-accepted.toml").exists() and not (tmp_path / "suites").exists()


@pytest.mark.parametrize(
    ("url", "requirement"),
    [("https://example.org/lt", "git+https://example.org/lt@c0"), ("ssh://example.org/lt", ".whl")],
)
def test_only_a_public_url_is_named(monkeypatch, url, requirement):
    origin = json.dumps({"url": url, "vcs_info": {"vcs": "git", "commit_id": "c0"}})
    monkeypatch.setattr(type(metadata.distribution("lt-harness")), "read_text", lambda _, name: origin)
    assert install_source.__wrapped__().requirement.endswith(requirement)


def test_a_source_stays_text(tmp_path):
    source = 'a" $(b)\nc: d'
    assert f"SOURCE: {json.dumps(source)}\n" in workflow_of(tmp_path, "--source", source)
    assert invoke("init", "--audit", tmp_path, "--source", "${{ github.token }}").exit_code == 2


@pytest.mark.parametrize(
    ("event", "earlier", "run", "post"),
    [("pull_request", "", 5, "repos/a/b/issues/9/comments"), ("pull_request_target", "31", 77, "issues/comments/31")],
)
def test_there_is_one_comment_and_its_job_runs_no_code_of_the_pull_request(tmp_path, event, earlier, run, post):
    job = workflow_of(tmp_path, "--source=x").partition("\n  comment:")[2]
    script = textwrap.dedent(job.partition("run: |\n")[2])
    assert "uses:" not in job and "${{" not in script
    (tmp_path / "gh").write_text(GH)
    (tmp_path / "gh").chmod(0o755)
    variables = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "RUNNER_TEMP": str(tmp_path), "EARLIER": earlier}
    variables |= {"GITHUB_EVENT_NAME": event, "GITHUB_RUN_ID": "5", "GH_REPO": "a/b", "NUMBER": "9"}
    subprocess.run(["bash", "-ec", script], cwd=tmp_path, env=variables, check=True)
    calls = (tmp_path / "calls").read_text().splitlines()
    assert calls[-3].startswith(f"run download {run} ") and f"{post} --field body=@body.md" in calls[-1]
    assert "$(touch owned) a fault" in (tmp_path / "body.md").read_text() and not (tmp_path / "owned").exists()
