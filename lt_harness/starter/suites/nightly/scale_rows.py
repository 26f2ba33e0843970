import lt_harness as lt

COLS = 4099


def case(name: str, size: int) -> lt.Case:
    # Just within int32's limit; at the other boundaries, the last row starts past them.
    rows = size // COLS + (0 if size == 2**31 - 1 else 2)
    inputs = [lt.Random((rows, COLS), "int8", range=(-40, 40)), lt.Random(rows, "int8", range=(1, 3))]
    return lt.Case("scale_rows", inputs, name=f"scale_rows-{name}")


CASES = [case(name, size) for name, size in lt.BOUNDARY_SIZES.items()]
