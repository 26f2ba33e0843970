"""The manual's examples are run as written, and its links and lists are kept true."""

import re
import shlex
import subprocess
import sys
import tomllib

import pytest
from running import COMMAND, REPO, lt_harness

from lt_harness import api
from lt_harness.commands import main
from lt_harness.commands.manual import renewed
from lt_harness.run.discovery.project import operators_in

MANUAL = [REPO / "README.md", *sorted((REPO / "docs").glob("*.md"))]
PAGES = [*MANUAL, REPO / "CHANGELOG.md", *sorted(REPO.glob("examples/*/README.md"))]
FILE_OR_COMMAND = re.compile(r"^`(\S+)`:\n\n```\w+\n(.*?)^```|^    ((?:lt-harness|pytest|cd) [^\n]+)", re.M | re.S)
PROGRAMS = {"lt-harness": COMMAND, "pytest": [sys.executable, "-m", "pytest"]}


@pytest.mark.parametrize("page", ["first-operator.md", "python-code.md"])
def test_a_tutorial_works_as_written(tmp_path, page):
    folder, commands = tmp_path, 0
    for file, text, command in FILE_OR_COMMAND.findall((REPO / "docs" / page).read_text()):
        if file:
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
            (folder / file).write_text(text)
            continue
        program, *arguments = shlex.split(command)
        if program == "cd":
            folder /= arguments[0]
            continue
        done = subprocess.run([*PROGRAMS[program], *arguments], cwd=folder, capture_output=True, text=True)
        assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
        commands += 1
    assert commands >= 4


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(REPO)))
def test_links_lead_somewhere(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


def test_the_reference_has_every_public_name_command_and_option():
    reference = (REPO / "docs/reference.md").read_text()
    assert [name for name in api.__all__ if f"`lt.{name}" not in reference] == []
    for name in main.list_commands(None):
        section = reference.partition(f"\n### {name}\n")[2].partition("\n#")[0]
        options = [each.opts[0] for each in main.get_command(None, name).params if not getattr(each, "hidden", True)]
        assert section and [option for option in options if option not in section] == []


def test_the_architecture_lists_the_layers_of_the_import_contracts():
    contracts = tomllib.loads((REPO / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"]
    layers = [set(re.findall(r"\w+", layer)) for contract in contracts for layer in contract.get("layers", [])]
    section = (REPO / "docs/architecture.md").read_text().partition("\n## Layers\n")[2].partition("\n## ")[0]
    first_cells = re.findall(r"^\| (`.*?) \|", section, re.M)
    assert [set(re.findall(r"`(\w+)(?:/|\.py)`", cell)) for cell in first_cells] == layers


@pytest.mark.parametrize("page", ["docs/reference.md", "docs/findings.md"])
def test_what_is_made_from_the_code_is_up_to_date(page):
    assert (REPO / page).read_text() == renewed(REPO / page), f"run: python -m lt_harness.commands.manual {page}"


def test_the_users_manual_is_short_and_the_readme_leads_to_all_of_it():
    users = [page for page in MANUAL if page.stem != "architecture" and not page.stem.endswith("-internals")]
    assert sum(len(page.read_text().split()) for page in users) <= 18_000
    assert [page.name for page in users[1:] if f"(docs/{page.name})" not in users[0].read_text()] == []


def test_every_operator_is_documented():
    text = (REPO / "docs/operators.md").read_text()
    assert [name for name in operators_in(REPO) if f"`{name}`" not in text] == []


def test_the_readmes_exact_bytes_are_real(tmp_path):
    readme = (REPO / "README.md").read_text()
    table = lt_harness("run", "memory", "-k", "k5", "--device=cpu", "--out", tmp_path / "run", env={"COLUMNS": "120"})
    peaks = re.compile(r"^(topk-\w+-k5) +([\d.]+ MiB) +([\d.]+ MiB)", re.M)
    assert set(peaks.findall(readme)) == set(peaks.findall(table.stdout)) != set()


def test_the_readmes_finding_is_what_its_command_prints(tmp_path):
    pytest.importorskip("triton")
    shown = re.search(r"lt-harness audit --patch\n\n```text\n(.*?)```", (REPO / "README.md").read_text(), re.S)[1]
    done = lt_harness("audit", "--patch", "--out", tmp_path, cwd=REPO / "examples/first_check")
    assert done.returncode == 1 and set(shown.splitlines()) <= set(done.stdout.splitlines()), done.stdout
