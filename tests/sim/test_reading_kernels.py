"""Kernels and launch files that are unusual in their form or their size."""

import sys

import pytest
from launches import int64_verdict_of, write_launch

from lt_harness.check.launch_file import LaunchFile
from lt_harness.check.toml_items import TomlItem
from lt_harness.errors import UsageError
from lt_harness.sim.cuda.compiler import load_program


def kinds(path):
    return [located.finding.kind for located in int64_verdict_of(path).findings]


def calls_made_by(action):
    """Counts Python's calls, which unlike time do not depend on the machine's load."""
    count = 0

    def note(*_):
        nonlocal count
        count += 1

    sys.setprofile(note)
    try:
        action()
    finally:
        sys.setprofile(None)
    return count


@pytest.mark.parametrize("kernel", ["__global__ void k", "static __global__ void k"])
@pytest.mark.parametrize(("side", "expected"), [(3, []), (70_000, ["signed-overflow"])])
def test_a_struct_parameter_may_be_in_an_anonymous_namespace(tmp_path, kernel, side, expected):
    source = "namespace {\nstruct Shape { int rows, cols; };\n"
    source += kernel + "(float* y, Shape s) { y[s.rows * s.cols] = 1; }\n}\n"
    path = write_launch(tmp_path, source, 1, 1, "f32[10] inout; 0", {})
    path.write_text(path.read_text().replace('value = "0"', f"fields = [{side}, {side}]"))
    assert kinds(path) == expected


@pytest.mark.parametrize("around", ["", "for (int j = 0; j < n; ++j)"])
def test_the_work_grows_no_faster_than_the_number_of_loops(tmp_path, around):
    def work(loops):
        body = "for (int i = 0; i < n; ++i) { y[i] += 1; sum += i; }\n" * loops
        source = (
            f"__global__ void k(float* y, int n) {{ int sum = 0; {around} {{\n{body}}} y[0] = sum; }}  // {tmp_path}"
        )
        kernel = LaunchFile(write_launch(tmp_path, source, 1, 1, "f32[8] inout; 8", {})).kernel
        return calls_made_by(lambda: load_program(kernel, "int64"))

    assert work(200) < 4.4 * work(50)


def table_launch(folder, rows):
    source = f"""struct Entry {{ char name[3]; const int* step; }};
__device__ int table[{rows}][1024] = {{{{1, 2}}, {{3}}}};
__device__ Entry entries[100] = {{{{}}, {{"ab", &table[1][0]}}}};
__global__ void k(float* y) {{
  if (table[0][1] != 2 || table[{rows} - 1][1023] || *entries[1].step != 3 || entries[1].name[1] != 'b') __trap();
}}"""
    return write_launch(folder, source, 1, 1, "f32[1] inout", {})


def test_a_large_variable_has_its_initial_values(tmp_path):
    path = table_launch(tmp_path, 2048)
    assert calls_made_by(lambda: load_program(LaunchFile(path).kernel, "int64")) < 2048 * 1024 // 4
    assert kinds(path) == []


def test_a_variable_past_the_limit_is_refused(tmp_path):
    verdict = int64_verdict_of(table_launch(tmp_path, 65536))
    assert verdict.word == "inconclusive" and "over 64 MiB, such as table" in verdict.text()


def test_a_launch_file_may_have_thousands_of_size_names(tmp_path):
    sizes = {f"n{number}": (1, 2) for number in range(25_000)} | {"last": (1, '"typo"')}
    path = write_launch(tmp_path, "", 1, 1, "", sizes)
    with pytest.raises(UsageError, match=rf":{path.read_text().count(chr(10))}: sizes.large.last: .* n29, \.\.\.$"):
        LaunchFile(path)


# Each number is the line that it stands on.
NUMBERED = '''# value = 0, [[args]] {
args = [
  { fields = [
      { value = 4 }, 4,
      { name = "} value = {", value = 5 },  # {
      [6, 6.0],
  ] },
  { name = """
value = \\""" ["""", value = 9 },
  { 'value' = 10, a."b.c" = 10 },
]
[[more]]
value = 13
[[more.fields]]
value = 15
[[ more ]]
shape = [17,
  18]
[[more.fields]]
value = 20
[sizes.large]
n = 22
[sizes]
small.n = 24
'''


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_every_value_of_a_launch_file_knows_its_line(tmp_path, ending):
    def numbers(item):
        if isinstance(item.value, dict | list):
            members = item.items() if isinstance(item.value, list) else item.table().values()
            return [number for member in members for number in numbers(member)]
        return [] if isinstance(item.value, str) else [item]

    (tmp_path / "launch.toml").write_text(NUMBERED, newline=ending)
    found = numbers(TomlItem.read(tmp_path / "launch.toml"))
    assert len(found) == 15
    assert [item.line for item in found] == [item.value for item in found]
