"""Writes junit.xml, for CI systems. A result with no verdict is an error or a skip, never a pass."""

from collections import Counter
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from lt_harness.results.record import Status
from lt_harness.results.store import Run
from lt_harness.text import clip, one_line, printable

_TAGS = {
    Status.FAILED: "failure",
    Status.CRASHED: "error",
    Status.TIMEOUT: "error",
    Status.INCONCLUSIVE: "error",
    Status.SKIPPED: "skipped",
    Status.KNOWN_FAILURE: "skipped",
    Status.REFUSED: "skipped",
}


def render_junit(run: Run) -> str:
    root = Element("testsuites")
    suite = SubElement(root, "testsuite", name="lt-harness", timestamp=run.info.started[:19])
    several_seeds = len({result.seed for result in run.results}) > 1
    for result in run.results:
        variant = f"{result.build}-{result.device}" + (f"-seed{result.seed}" if several_seeds else "")
        test = SubElement(
            suite,
            "testcase",
            classname=one_line(".".join(filter(None, (result.suite, result.op)))),
            name=one_line(f"{result.case}[{variant}]"),
        )
        if result.time_ms is not None:
            test.set("time", f"{result.time_ms / 1000:.6f}")
        if tag := _TAGS.get(result.status):
            outcome = SubElement(test, tag, type=result.status.value, message=clip(one_line(result.detail), 300))
            outcome.text = printable(f"{result.detail}\n{result.reproduce}".strip())
        elif result.detail:
            SubElement(test, "system-out").text = printable(result.detail)
    if not run.info.complete:
        test = SubElement(suite, "testcase", classname="lt-harness", name="the run is complete")
        SubElement(test, "error", type="incomplete", message="the run stopped before its last case")
    tags = Counter(outcome.tag for test in suite for outcome in test)
    counts = {"tests": len(suite), "failures": tags["failure"], "errors": tags["error"], "skipped": tags["skipped"]}
    suite.attrib |= {name: str(count) for name, count in counts.items()}
    indent(root)
    return tostring(root, encoding="unicode", xml_declaration=True) + "\n"
