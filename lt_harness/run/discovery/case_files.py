"""Tells our case files from other people's, cheaply: pytest asks about files that have nothing to do with us."""

import re
import zipfile
from pathlib import Path

from lt_harness.run.discovery.modules import is_helper


def holds_cases(file: Path) -> bool:
    if is_helper(Path(file.name)):
        return False
    match file.suffix.lower():
        case ".py":
            text = file.read_text(encoding="utf-8-sig", errors="replace")
            is_suite = re.search(r"(?m)^CASES\b", text) and re.search(r"(?m)lt_harness|^from \.", text)
            return bool(is_suite) and not re.search(r"(?m)^(def test|class Test)", text)
        case ".toml":  # two keys are enough, so that a launch file with a mistake is reported
            return len(set(re.findall(rb"(?m)^\W*(kernel|grid|block|args)\W*[=\]]", file.read_bytes()))) >= 2
        case ".npz":
            try:
                with zipfile.ZipFile(file) as archive:
                    return "meta.npy" in archive.namelist()
            except zipfile.BadZipFile:
                return True  # so that the damage is reported
    return False
