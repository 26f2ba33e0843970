import lt_harness as lt

FAULTS = [
    *("wrong-value", "last-unwritten", "write-past-end", "nan", "wrong-shape", "leak", "host-leak", "raises"),
    *("float-for-index", "tall-grid", "no-kernel", "wild-write", "killed"),
]


def twice(name, fault, **options):
    return lt.Case("twice", [lt.Random((10, 30))], {"fault": fault}, name=name, **options)


CASES = [
    twice("first", "none"),
    *(twice(fault, fault) for fault in FAULTS),
    twice("hang", "hang", timeout=2),
    twice("known", "wrong-value", known_failure="the fix is on its way"),
    twice("last", "none"),
]
