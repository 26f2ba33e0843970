"""Write a run's reports and print the one for the terminal."""

from pathlib import Path

import pandas as pd

from lt_harness.results.store import load_run


def publish(folder: Path) -> None:
    table = pd.DataFrame([vars(result) for result in load_run(folder).results])
    table.to_csv(folder / "results.csv", index=False)
    print(table.reindex(columns=["case", "build", "status", "peak_bytes", "max_mib", "time_ms", "detail"]).to_string())
