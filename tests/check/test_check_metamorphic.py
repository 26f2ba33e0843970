"""A faulty kernel stays faulty, at the same line, through changes that leave its fault as it is."""

import random

import pytest
from launches import HEADER, int64_verdict_of, write_launch

# Each has one wrong use of `row * V`, or of the position, in a launch of 6 billion elements.
FAULTS = {
    "address": "y[row] = x[row * V];",
    "aligned address": "y[row] = x[(row * V + 3) & ~3u];",
    "swizzled address": "y[row] = x[(row * V) ^ key[0]];",
    "halved address": "y[row] = x[row * V >> 1];",
    "remainder": "y[row] = key[row * V % 1021u];",
    "bound": "y[row] = row * V < 3000000000u;",
    "stored offset": "y[row] = row * V;",
    "float": "y[row] = 1e9f / (1.0f + row * V);",
    "signed": "y[row] = (int(row) * int(V)) ^ key[0];",
    "narrowed address": "const uint32_t at = position; y[row] = x[at];",
    "narrowed output": "y[row] = uint32_t(position);",
}
STRIDES = {
    "round": [1 << 16, 50_304, 1 << 24],
    "odd": [50_257, 257**3, 40_503],
    "prime": [65_537, 16_777_619, 19_349_663],
}
HASHES = [
    "noise[row] = row * 2654435761u % 1021u;",
    "uint32_t h = uint32_t(position) * 0x85ebca6bu; h ^= h >> 13 ^ uint32_t(position >> 32); "
    "noise[row] = h * 0xc2b2ae35u;",
    "noise[row] = key[(uint32_t(position) * 2246822519u + uint32_t(position >> 32)) >> 22];",
]


def variants():
    draw = random.Random(10)
    for fault in FAULTS:
        for look, strides in STRIDES.items():
            is_constexpr, unrelated = draw.random() < 0.5, draw.choice(HASHES) if look != "round" else ""
            name = f"{fault}, {look}{', constexpr' * is_constexpr}{', with a hash' * bool(unrelated)}"
            yield pytest.param(FAULTS[fault], draw.choice(strides), is_constexpr, unrelated, id=name)


def verdict(folder, statement, stride, is_constexpr, unrelated):
    source = f"""__global__ void k(const uint8_t* x, const int* key, uint32_t* y, uint32_t* noise, uint32_t stride) {{
      {f"constexpr uint32_t V = {stride}" if is_constexpr else "const uint32_t V = stride"};
      const uint32_t row = blockIdx.x;
      const uint64_t position = uint64_t(row) * V;
      {unrelated}
      {statement}
    }}"""
    arguments = f"u8[rows, {stride}]; i32[1024] range=[0, 3]; u32[rows] inout; u32[rows] inout; {stride}"
    return int64_verdict_of(write_launch(folder, source, "rows", 1, arguments, {"rows": [1, 6 * 10**9 // stride]}))


@pytest.mark.parametrize(("statement", "stride", "is_constexpr", "unrelated"), list(variants()))
def test_the_fault_is_still_found(tmp_path, statement, stride, is_constexpr, unrelated):
    found = verdict(tmp_path, statement, stride, is_constexpr, unrelated)
    assert [each["line"] for each in found.json()["findings"]] == [HEADER.count("\n") + 6], found.text()


@pytest.mark.parametrize("unrelated", HASHES)
def test_the_hashes_alone_are_clean(tmp_path, unrelated):
    found = verdict(tmp_path, "y[row] = x[position];", 50_257, False, unrelated)
    assert found.word == "clean" and found.json()["excused"], found.text()
