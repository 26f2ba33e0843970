"""Takes a batch of cases through `check --run`, `check -- pytest` and `audit`, and compares with their launch files."""

import json
import sys
from typing import NamedTuple

from parity_routes.cases import Answer, checked_case, comparable, labelled_cases
from parity_routes.host_code import why_not_expressed, write_extension, write_program
from running import lt_harness

ROUTES = ("program", "extension", "audit")


class Comparison(NamedTuple):
    case: str
    route: str
    expected: Answer
    answer: Answer | None
    not_expressed: str | None

    @property
    def agrees(self):
        return self.answer == self.expected

    def __str__(self):
        if self.not_expressed:
            return f"{self.case} by {self.route}: cannot express {self.not_expressed}"
        return f"{self.case} by {self.route}: {self.answer}; by launch file: {self.expected}"


def compare_routes(names, folder):
    """Returns a comparison for each of these cases by each route. They share one program and one extension."""
    writers = labelled_cases()
    cases = [checked_case(name, writers[name], folder) for name in names]
    comparisons = []
    for route, run in zip(ROUTES, (_run_program, _run_extension, _run_audit), strict=True):
        reasons = {case.name: why_not_expressed(case, route) for case in cases}
        expressed = [case for case in cases if not reasons[case.name]]
        verdict = run(expressed, folder) if expressed else None
        for case in cases:
            answer = None if reasons[case.name] else _answer(case, verdict, folder)
            comparisons.append(Comparison(case.name, route, case.answer, answer, reasons[case.name]))
    return comparisons


def _run_program(cases, folder):
    write_program(cases, folder)
    return _check(folder, "program", "--run", "main.cu")


def _run_extension(cases, folder):
    write_extension(cases, folder)
    return _check(folder, "extension", "--", sys.executable, "-m", "pytest", "-q", "--tb=line", "test_cases.py")


def _check(folder, route, *arguments):
    done = lt_harness("check", "--json", *arguments, cwd=folder)
    assert done.stdout, done.stderr
    (folder / f"{route}.json").write_text(done.stdout)
    return json.loads(done.stdout)


def _run_audit(cases, folder):
    write_extension(cases, folder)
    done = lt_harness("audit", "test_cases.py", "--jobs", 1, "--out", "audit", cwd=folder)
    assert (folder / "audit/audit.json").exists(), done.stderr
    return json.loads((folder / "audit/audit.json").read_text())


def _answer(case, verdict, folder):
    def of_case(entries):
        return [each for each in entries if (folder / (each["file"] or "")).resolve().parent == case.folder.resolve()]

    if findings := of_case(verdict["findings"]):
        return Answer("fault", frozenset(map(comparable, findings)))
    # An audit calls a kernel only-small if nothing was found, but its sizes could not be grown. Here none can.
    states = {kernel.get("verdict") or kernel["state"] for kernel in of_case(verdict["kernels"])} - {"not-reached"}
    return Answer("clean" if states and states <= {"clean", "only-small"} else ", ".join(sorted(states)) or "not run")
