"""A finding's place has the whole expression at fault. Each case marks it with «», and the compiler's column with @."""

import re

import pytest
from launches import int64_verdict_of, write_launch

from lt_harness.check.sarif import sarif_result
from lt_harness.model.places import Place
from lt_harness.model.spans import with_span

CPP = [
    ("*", "y[base + «row @* width» + col] = 0;"),
    ("*", "int n = «a @* b» * c;"),
    ("*", "int n = «a * b @* c»;"),
    ("+", "if (ok) «(a + 1) * s.x[2] @+ f(p, q) * -r» << 2;"),
    ("*", "return «static_cast<int>(*p) @* size<Tile<2, 4>>()» > n;"),
    ("*", "g(a < b, «p->rows /* ) */ @*\n    p->cols», c > d);"),
    ("+", "for (int i = 0; i < n; «i @+= step * 2») {}"),
    ("+", "for (;; «i@++») {}"),
    ("*", "x = ok ? «@AT(i, j)» + 1 : 0;"),
    ("cast", "y[«@(unsigned int)offset» + 1] = 0;"),
    ("cast", "const int i = «@int64_t(row) * width + col», j = 0;"),
    ("cast", "const int @i = «blockIdx.x * blockDim.x + threadIdx.x»;"),
]
PYTHON = [
    ("*", 0, "x = «@a * b * c» + d"),
    ("*", 1, "x = «@a * b» * c + d"),
    ("+", 0, "«@at += (step *\n  2)»"),
    ("+", 1, "x = «@tl.sum(counts)» + 1"),
    ("cast", 0, "x = 'é' + «@(a + b).to(tl.int32)».to(tl.int64) * 2"),
]


@pytest.mark.parametrize(
    ("file", "operation", "depth", "text"),
    [*(("k.cu", operation, 0, text) for operation, text in CPP), *(("k.py", *case) for case in PYTHON)],
)
def test_the_span(tmp_path, file, operation, depth, text):
    def position(mark):
        *above, before = re.sub("[«@»]", "", text.partition(mark)[0]).split("\n")
        return len(above) + 1, len(before.encode()) + 1

    (tmp_path / file).write_text(re.sub("[«@»]", "", text), "utf-8")
    place = with_span(Place(str(tmp_path / file), *position("@")), operation, depth)
    assert place.span == (*position("«"), *position("»"))


def test_a_source_that_is_gone_gives_no_span(tmp_path):
    assert [with_span(Place(str(tmp_path / file), 3, 4), "*").span for file in ("k.cu", "k.py")] == [None, None]


def test_text_json_and_sarif_carry_it(tmp_path):
    source = "__global__ void k(float* y, int cols) {\ny[int(blockIdx.x) * cols * 1] = 0;\n}"
    verdict = int64_verdict_of(write_launch(tmp_path, source, "n", 1, "f32[n, 1024] inout; 1024", {"n": [2, 3000000]}))
    (finding,) = verdict.json()["findings"]
    assert [finding[key] for key in ("column", "start_column", "end_line", "end_column")] == [19, 3, 6, 25]
    assert "|   ~~~~~~~~~~~~~~~~^~~~~~\n" in verdict.text()
    place = with_span(Place(str(tmp_path / "k.cu"), 6, 19), "*")
    (location,) = sarif_result("signed-overflow", "error", [], place, None, tmp_path)["locations"]
    assert location["physicalLocation"]["region"] == {"startLine": 6, "startColumn": 3, "endLine": 6, "endColumn": 25}
