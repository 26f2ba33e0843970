"""One name means one thing."""

import re
from collections import defaultdict

from running import REPO


def test_no_class_name_is_defined_in_two_modules():
    modules = defaultdict(list)
    for file in (REPO / "lt_harness").rglob("*.py"):
        for name in re.findall(r"^class (\w+)", file.read_text(), re.MULTILINE):
            modules[name].append(str(file.relative_to(REPO)))
    assert modules and {name: files for name, files in modules.items() if len(files) > 1} == {}
