"""A labelled case gets the same answer by every route. benchmarks/parity.py takes all of them, and this a sample."""

from parity_routes.routes import compare_routes

SAMPLE = (
    "edge-messages/bad",
    "edge-messages/good",
    "add-rms-norm/bad",
    "odd-constant-stride/bad",
    "hashed-row-times-a-width/good",
    "divisor-of-a-mean/bad",
    "bit-idiom/bad",
    "bit-idiom/good",
    "negated-index-in-a-float/bad",
    "offsets-output/bad",
    "capped-grid-in-reverse/bad",
    "capped-grid-in-reverse/good",
)


def test_a_launch_file_a_program_an_extension_and_an_audit_agree(tmp_path):
    comparisons = compare_routes(SAMPLE, tmp_path)
    assert [str(each) for each in comparisons if not each.agrees] == []
    assert {(each.case.endswith("/bad"), each.answer.word) for each in comparisons} == {
        (True, "fault"),
        (False, "clean"),
    }
