import pytest

from lt_harness.compare.csv_table import read_table
from lt_harness.errors import UsageError


@pytest.fixture
def read(tmp_path):
    def read_text(text, encoding="utf-8"):
        (tmp_path / "table.csv").write_bytes(text.encode(encoding))
        return read_table(tmp_path / "table.csv")

    return read_text


@pytest.mark.parametrize(
    "text",
    [
        "case,build,avg_mib,max_mib\ntopk,int32,892.66,1256\n",
        "\ufeffcase,build,avg_mib,max_mib\r\ntopk,int32,892.66,1256\r\n,,,\r\n",
        "sep=;\ncase;build;avg_mib;max_mib\ntopk;int32;892,66;1.256\n",
        'Memory of topk,,,\n\n"Case","Build","Avg (MiB)","Max MiB"\ntopk,Int32,892.66,"1,256"\n',
        "max_mib\tnotes\tbuild\tcase\tavg_mib\n1\u00a0256\t\tint32\t topk \t892,66",
        'case,build,avg_mib,max_mib\ntopk,int32,"892,66","1.256,0"\n',
        ",case,build,avg_mib,max_mib,\r0,topk,int32,8.9266E+02,1256.0,\r",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(read, text):
    assert read(text)[["case", "build", "avg_mib", "max_mib"]].to_numpy().tolist() == [["topk", "int32", 892.66, 1256]]


def test_dtypes_read_the_same_however_they_were_typed(read):
    table = read("case;build;peak_bytes;Output dtypes\na;a;1;Float32,int64\nb;a;1;float32,\u00a0int64\nc;a;1;n/a\n")
    assert table["output_dtypes"].tolist() == ["float32, int64", "float32, int64", ""]


def test_names_that_look_like_other_things_stay_names(read):
    assert read("case,build,peak_bytes\nNA,a,1\n007,a,\n")["case"].tolist() == ["NA", "007"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("case;build;max_mib\ntopk;int32;1.256\n", "line 2: max_mib '1.256' could be 1.256 or 1256"),
        ('case,build,max_mib\ntopk,int32,"1,256"\n', "could be 1.256 or 1256"),
        (
            'case,build,time_ms,avg_mib\na,int32,1.250,1\nb,int32,2.500,"1,5"\n',
            "line 2: time_ms '1.250' is ambiguous: it could be 1.25 or 1250, since avg_mib '1,5' on line 3",
        ),
        ("case\tbuild\ttime_ms\na\tint32\t1.250\nb\tint32\t1,5\n", "is ambiguous"),
        ("case,build,max_mib\ntopk,int32,1,256\n", "line 2: it has 4 cells and the header has 3"),
        ("case,build,avg_mib,max_mib\ntopk,int32,89", "truncated"),
        ('case,build,max_mib\n"topk,int32,1', "truncated or corrupt"),
        ("case,build,peak_bytes\ntopk,int32,1.72E+10\n", "lost digits"),
        ("case,build,peak_bytes\ntopk,int32,10.5\n", "not a whole number"),
        ("case,build,max_mib\ntopk,int32,1e999\n", "not a number"),
        ("case,build,max_mib\ntopk,int32,1\ntopk,int32,2\n", "line 3: it repeats the case and build of line 2"),
        ("case,build,status\ntopk,int32,ok\n", "the status 'ok' is none of"),
        ("case,build,max_mib,Max MiB\n", "two columns named max_mib"),
        ("case,build,memory\n", "no column to compare"),
        ("name,max_mib\n", "no header with the columns case and build"),
    ],
)
def test_a_doubtful_table_is_refused_with_the_cause(read, text, message):
    with pytest.raises(UsageError, match=message):
        read(text)


def test_another_encoding_is_refused_with_the_remedy(read):
    with pytest.raises(UsageError, match="save it as 'CSV UTF-8'"):
        read("case,build,max_mib\n", "utf-16")
