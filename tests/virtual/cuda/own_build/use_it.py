import ctypes
import subprocess
from pathlib import Path

library = ctypes.CDLL(Path(__file__).with_name("build") / "libhalving.so")
library.allocate.restype = ctypes.c_void_p
count = 2**32 + 1000
x = ctypes.c_void_p(library.allocate(ctypes.c_long(count)))

library.halve_some(x, 1000, count)
library.halve_some(x, count, 0)  # finds narrowing
narrow = ctypes.c_int32(count)  # finds narrowing
library.halve_some(x, narrow, 0)
library.halve_all(x, count)  # finds narrowing
library.halve_all.argtypes = [ctypes.c_void_p, ctypes.c_long]
library.halve_all(x, count)
library.halve_some(x.value, 1, 0)  # finds narrowing

library.run_exotic(x)
assert not hasattr(library, "filter_directly")
for rows in (1, 2, 100_000):
    subprocess.run(["build/rows", str(rows)], check=False)
