"""Tells our case files from other people's, cheaply: pytest asks about files that have nothing to do with us."""

import re
import zipfile
from pathlib import Path

from lt_harness.discovery.modules import is_helper


def holds_cases(file: Path) -> bool:
    if is_helper(Path(file.name)):
        return False
    match file.suffix.lower():
        case ".py":
            text = file.read_bytes()
            is_suite = re.search(rb"^CASES\b", text, re.MULTILINE) and re.search(
                rb"lt_harness|^from \.", text, re.MULTILINE
            )
            return bool(is_suite) and not re.search(rb"^(def test|class Test)", text, re.MULTILINE)
        case ".toml":  # two keys are enough, so that a launch file with a mistake is reported
            return len(set(re.findall(rb"(?m)^\W*(kernel|grid|block|args)\W*[=\]]", file.read_bytes()))) >= 2
        case ".npz":
            try:
                with zipfile.ZipFile(file) as archive:
                    return "meta.npy" in archive.namelist()
            except zipfile.BadZipFile:
                return True  # so that the damage is reported
    return False
