import io
import itertools
import random
import re
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from fartensor_formats import csv
from fartensor_formats.detect import opening_text
from fartensor_formats.payload import Payload
from fartensor_formats.reader import Reader
from fartensor_protos import limits
from fartensor_protos.dtypes import DTYPES
from fartensor_protos.errors import (
    ArgumentError,
    DTypeError,
    Error,
    FormatError,
    LimitError,
    ShapeError,
)
from tests.support.advice import advised, spell

NAN = np.nan
CLEAN = [[1.5, -2], [30, 4.25]]


def read(data, **options):
    stream = io.BytesIO(data.encode() if isinstance(data, str) else data)
    table = csv.read(Reader(stream), csv.Options(**options), spell)
    spec, chunks = table.payload
    return np.frombuffer(b"".join(chunks), spec.dtype).reshape(spec.shape), table


def assert_reads(data, expected, **options):
    array, table = read(data, **options)
    expected = np.array(expected, options.get("dtype", "float64"))
    np.testing.assert_array_equal(array, expected, strict=True, err_msg=repr(data[:300]))
    return table


def is_text(data):
    return opening_text(Reader(io.BytesIO(data))) is not None


def encoded(array):
    return b"".join(csv.encode(Payload.of(array)))


@pytest.fixture
def small_blocks(monkeypatch):
    """Blocks that end inside lines, characters and line ends."""
    monkeypatch.setattr("fartensor_formats.csv.excerpt.CSV_BLOCK_BYTES", 37)


@pytest.mark.parametrize(
    ("text", "skipped"),
    [
        ("1.5,-2\n30,4.25", ""),
        ("1,5;-2\r\n30;4,25\r\n", ""),
        ("1,5\t-2\r30\t4,25\r", ""),
        ("1.5|-2\n30|4.25\n", ""),
        ("  1.5   -2\n 30 \t 4.25 \n", ""),
        ("1,5 -2\n30 4,25\n", ""),
        ("1.5,\t-2\n30,\t4.25\n", ""),
        ('"1,5","-2"\n30,"4,25"\n', ""),
        (' "1.5" , "-2" \n+30, 425e-2\n', ""),
        ("1.5,\u22122\n\xa030\xa0,4.25\u200b\n\x1a", ""),
        ("\n1.5,-2\n \n30,4.25\n\n", "1 blank, 3 blank, 5 blank"),
        ("1.5,-2\r\r\n30,4.25\r\r\n", "2 blank, 4 blank"),
        ("Run 7,\n,\n1.5,-2\n30,4.25\n,\n", "1 title, 2 blank, 5 blank"),
        (",,\n,a,b\n,1.5,-2\n,30,4.25\n,,\n", "1 blank, 2 header, 3 margin, 5 blank"),
        ("1.5,-2\n30,4.25\n,\nTotal,2.25\n,\n", "3 blank, 4 footer, 5 blank"),
        ("1.5,-2,\n30,4.25,\n", "1 margin"),
        ("|1.5|-2|\n|30|4.25|\n", "1 margin"),
        ('"a" "b"\n"1" 1.5 -2\n"2" 30 4.25\n', "1 header, 2 index"),
        ('"a","b"\n"1",1.5,-2\n"2",30,4.25\n', "1 header, 2 index"),
        ("      a     b\n0   1.5 -2.00\n1  30.0  4.25", "1 header, 2 index"),
        (",A,A\n,x,y\nid,,\n0,1.5,-2\n1,30,4.25\n", "1 header, 2 subheader, 3 subheader, 4 index"),
        ("a,b\n1.5,-2\n30,4.25\n", "1 header"),
        ("NA,1st place\n1.5,-2\n30,4.25\n", "1 header"),
        ('"a\n(m)","b, ""c"""\n1.5,-2\n30,4.25\n', "1 header"),
        ("Run 7\n1.5,-2\n30,4.25\n", "1 title"),
        ("2024 results, final\n\na;b\n1,5;-2\n30;4,25\n", "1 title, 2 blank, 3 header"),
        ('"Big" run;\n;\na;b\n1,5;-2\n30;4,25\n', "1 title, 2 blank, 3 header"),
        ("Results of run 7\na b\n1.5 -2\n30 4.25\n", "1 title, 2 header"),
        ("sep=;\n1.5;-2\n30;4.25\n", "1 sep"),
        ("# it's \"raw\n# a b\n1.5 -2\n# 1 2\n30 4.25\n", "1 comment, 2 header, 4 comment"),
        ("a,b,\n1.5,-2,\n30,4.25,\n", "1 header, 2 margin"),
        (",a,b\n,1.5,-2\n,30,4.25\n", "1 header, 2 margin"),
        (",a,b\n0,1.5,-2\n1,30,4.25\n", "1 header, 2 index"),
        (",0,1\n0,1.5,-2\n1,30,4.25\n", "1 header, 2 index"),
        ('"","a","b"\n"1",1.5,-2\n"2",30,4.25\n', "1 header, 2 index"),
        ("a,b\n1.5,-2\n\ufeffa,b\n30,4.25\n", "1 header, 3 header"),
        ("1.5,-2\n30,4.25\nTotal,2.25\n\nSource: lab 3\n", "3 footer, 4 blank, 5 footer"),
    ],
)
def test_the_same_table_in_another_form(text, skipped):
    table = assert_reads(text, CLEAN)
    assert ", ".join(f"{row} {reason}" for row, reason, _ in table.skipped) == skipped


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
def test_encodings(encoding, small_blocks):
    data = "Größe;€\r\n1\xa0234,5;2\r\n".encode(encoding)
    assert is_text(data)
    for stated in (None, encoding.removesuffix("-le").removesuffix("-be")):
        assert assert_reads(data, [[1234.5, 2]], encoding=stated).columns == ["Größe", "€"]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_first_byte_that_is_not_ascii_may_come_late(encoding):
    for padding in range(3):  # So that a block ends before, within and after its character.
        count = 5 * limits.CSV_BLOCK_BYTES // 4 - 2
        text = "1;2\n" * count + "3;" + " " * (3 + padding) + "1\xa0234\n\u20135;6\n"
        assert_reads(text.encode(encoding), [[1, 2]] * count + [[3, 1234], [-5, 6]])


def test_a_file_that_begins_with_much_ascii_is_utf_8_unless_told():
    count = (limits.CSV_ENCODING_BYTES + limits.CSV_BLOCK_BYTES) // 4
    text, values = "1;2\n" * count + "\u20135;6\n", [[1, 2]] * count + [[-5, 6]]
    assert_reads(text.encode(), values)
    assert_reads(text.encode("cp1252"), values, encoding="cp1252")
    with pytest.raises(FormatError, match="cp1252"):
        read(text.encode("cp1252"))


def test_a_byte_order_mark_outranks_the_stated_encoding_which_outranks_a_guess():
    for real in ("cp1251", "utf-16"):
        assert read("Длина\n1\n".encode(real), encoding="cp1251")[1].columns == ["Длина"]


def test_a_wrong_encoding_changes_no_number():
    encodings = ["utf-8", "cp1252", "utf-16-le", "utf-16-be"]
    cells = {"1\xa0234": 1234, "\u20135": -5, "1\u2019234": 1234, "12": 12}
    for (cell, value), real, taken in itertools.product(cells.items(), encodings, encodings):
        try:
            assert_reads(f"7;{cell}\n".encode(real), [[7, value]], encoding=taken)
        except FormatError:
            assert real != taken


def test_binary_numbers_are_not_text():
    rng = np.random.default_rng(0)
    arrays = [rng.normal(size=8).astype(x) for x in ("f2", "f4", "f8")]
    arrays += [np.arange(40, dtype=x) for x in ("u1", "i2", "i8")]
    arrays += [np.zeros(4), np.ones(2, "f4"), np.full(3, 0.1), np.full(4, -1), np.ones(0)]
    assert [array for array in arrays if is_text(array.tobytes())] == []
    assert is_text(("é" * 4000 + "\n1").encode())


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("7", [[7]]),
        ("\n1\n  \n2\n\n# part two\n3\n\n", [[1], [2], [3]]),
        ("x\r\r\n1.5\r\r\n2\r\r\n", [[1.5], [2]]),
        ('x\r\r\n1\r\r\n""\r\r\n2\r\r\n', [[1], [NAN], [2]]),
        ("0,1,2\n2,0,1", [[0, 1, 2], [2, 0, 1]]),
        ("1,2\n3,4", [[1, 2], [3, 4]]),
        ("0,1,2\n3,4,5", [[0, 1, 2], [3, 4, 5]]),
        ("1,234\n5,678", [[1, 234], [5, 678]]),
        ("day,hour\n1,05", [[1, 5]]),
        ("1.234,5.678", [[1.234, 5.678]]),
        ("1,234;5,6", [[1.234, 5.6]]),
        ("1.234;5\n1.234,5;6", [[1234, 5], [1234.5, 6]]),
        ('"1,234","1,234,567"', [[1234, 1234567]]),
        ("1'234.5;1 000", [[1234.5, 1000]]),
        ("nan,-inf\nInfinity,.5", [[NAN, -np.inf], [np.inf, 0.5]]),
        ("TRUE,false\n1,0", [[1, 0], [1, 0]]),
        ("NA,NA\n1,2", [[NAN, NAN], [1, 2]]),
        ("#N/A,1\n2,3", [[NAN, 1], [2, 3]]),
        ("a,b\n1,\n2,", [[1, NAN], [2, NAN]]),
        ('x\n1\n""\n2\n', [[1], [NAN], [2]]),
        ('Title\n""\nx\n1\n', [[1]]),
        ("```csv\nx\n1\n```\n", [[1]]),
        ("Title\nx\n1\n2\n", [[1], [2]]),
        ("Rate,100\nx,y,z\n1,2,3\n4,5,6", [[1, 2, 3], [4, 5, 6]]),
        ("9007199254740992,1e300", [[2**53, 1e300]]),
    ],
)
def test_what_has_one_reading(text, expected):
    assert_reads(text, expected)


def test_the_report():
    table = assert_reads(
        f"{'T' * 500}\nname,a,b\nx,,NA\ny,nan,1\n", [[NAN, NAN], [1, NAN]], columns="b, a"
    )
    assert table[1:] == ([(1, "title", "T" * 77 + "..."), (2, "header", "name,a,b")], ["b", "a"], 2)


def test_names_are_those_above_the_units_in_any_case():
    table = assert_reads("t,T,Load\ns,K,kg\n1,2,3", [[2, 3]], columns="T,load")
    assert table[1:3] == ([(1, "header", "t,T,Load"), (2, "subheader", "s,K,kg")], ["T", "Load"])


def test_the_list_of_what_is_skipped_is_bounded():
    table = assert_reads("1\n\n" * 1000 + "End of data", [[1]] * 1000, empty_rows="skip")
    assert table.skipped[limits.MAX_CSV_LISTED_ROWS :] == [
        (42, "blank", "(980 more from here)"),
        (2001, "footer", "End of data"),
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a,b\n,\n1,2\n3,4\n,\n", [[NAN, NAN], [1, 2], [3, 4], [NAN, NAN]]),
        ("1;2\n;\n\n;\n# note\n3;4\n", [[1, 2], [NAN, NAN], [NAN, NAN], [3, 4]]),
        ("\t\n1\t2\n\t\n3\t4\n", [[NAN, NAN], [1, 2], [NAN, NAN], [3, 4]]),
        ("1,2\n" + ",\n" * 100 + "3,4\n", [[1, 2], *[[NAN, NAN]] * 100, [3, 4]]),
        ("\\N,\\N\n1.5,2\n", [[NAN, NAN], [1.5, 2]]),
        ("?,1\n2,?\n?,?\n", [[NAN, 1], [2, NAN], [NAN, NAN]]),
        ("a,b\n#n/a,1\n#NA,2\n", [[NAN, 1], [NAN, 2]]),
    ],
    ids=lambda x: x[:30] if isinstance(x, str) else "",
)
def test_rows_of_missing_values_are_kept_and_counted(text, expected, small_blocks):
    assert assert_reads(text, expected).missing == np.isnan(expected).sum()


def test_what_pandas_writes_comes_back_whole_or_is_refused_with_the_way_to_it():
    pandas = pytest.importorskip("pandas")
    rng = np.random.default_rng(0)
    refused = 0
    for _ in range(300):
        array = rng.normal(size=(rng.integers(2, 6), rng.integers(1, 5))).round(4)
        array[rng.random(len(array)) < 0.3] = NAN
        array[:, rng.random(array.shape[1]) < 0.2] = NAN
        array[rng.integers(len(array)), -1] = 0.5  # An empty last column is a trailing delimiter.
        names = list("abcd"[: array.shape[1]]) if rng.random() < 0.7 else None
        header = bool(rng.random() < 0.7)
        text = pandas.DataFrame(array, columns=names).to_csv(
            sep=str(rng.choice(list(",;\t"))), header=header, index=header and rng.random() < 0.3
        )
        try:
            results = [read(text, decimal="point")[0]]
        except FormatError as error:
            refused += 1
            results = [read(text, decimal="point", **x)[0] for x in advised(str(error))]
        assert any(np.array_equal(x, array, equal_nan=True) for x in results), text
    assert 0 < refused < 150


def test_more_markers_of_a_missing_value():
    text = "n.a.;-999\n-999,00;2,5\n-;N.A.\n-9,99e2;1 000\nn.a.;\n"
    expected = [[NAN, NAN], [NAN, 2.5], [NAN, NAN], [NAN, 1000], [NAN, NAN]]
    for missing in ("-, n.a.,-999", ["-", "N.A.", -999]):
        assert assert_reads(text, expected, missing=missing).missing == 8
    table = assert_reads("1e30,1e30\n2,1e30", [[NAN], [2]], missing=1e30, dtype="f2", columns="1")
    assert table.missing == 1
    assert_reads(",a\n0,0\n1,5", [[NAN], [5]], missing=0)
    with pytest.raises(DTypeError, match="row 2, column 1 is '-1', and int8 has no NaN"):
        read("1\n-1", missing=-1, dtype="int8")


@pytest.mark.parametrize(
    ("text", "place", "outcomes"),
    [
        (
            "x\n1,5\n2,5",
            (2, 1),
            {"decimal=comma": [[1.5], [2.5]], "delimiter=comma": [[1, 5], [2, 5]]},
        ),
        ("1,5\n2,05", (2, 1), {"decimal=comma": [[1.5], [2.05]]}),
        ("1,5\n2\n3", (1, 1), {"decimal=comma": [[1.5], [2], [3]]}),
        ("1 234,5\n6,5", (1, 1), {"decimal=comma": [[1234.5], [6.5]]}),
        ("1,000\n2,500", (1, 1), {"thousands=comma": [[1000], [2500]]}),
        ("1 000\n2 500", (1, 1), {"thousands=space": [[1000], [2500]]}),
        ("1.234;5,6", (1, 1), {"thousands=point": [[1234, 5.6]]}),
        ("5,6;1.234", (1, 2), {"thousands=point": [[5.6, 1234]]}),
        ("1.234;5", (1, 1), {"thousands=point": [[1234, 5]], "decimal=point": [[1.234, 5]]}),
        ('5,"1,234"', (1, 2), {"thousands=comma": [[5, 1234]], "decimal=comma": [[5, 1.234]]}),
        (
            "0,1\n.5,.25",
            (1, 1),
            {"header=true": [[0.5, 0.25]], "header=false": [[0, 1], [0.5, 0.25]]},
        ),
        ("2019,2020,2021\n5,6,7", (1, 1), {"header=true": [[5, 6, 7]]}),
        ("1,2x\n3,4", (1, 2), {"header=true": [[3, 4]]}),
        ("x\nabout 5\n4", (2, 1), {"skip_rows=2": [[4]]}),
        ("a,b\n-,-\n1,2", (2, 1), {"skip_rows=2": [[1, 2]]}),
        ("-,-\n1,2", (1, 1), {"header=true": [[1, 2]]}),
        ("1.2.3\n4", (1, 1), {"header=true": [[4]]}),
        ("id,2019\n3,4", (1, 1), {"header=true": [[3, 4]]}),
        ("Rate,100\nx,y\n1,2", (1, 1), {"skip_rows=1": [[1, 2]]}),
        (",a\n7,1\n3,2", (2, 1), {"columns=2": [[1], [2]], "columns=1-2": [[7, 1], [3, 2]]}),
        ("a,b,c,d\n1,x,2,y\n3,z,4,w", (2, 2), {"columns=1,3": [[1, 2], [3, 4]]}),
        ("2024-01-01,1\n2024-01-02,2", (1, 1), {"columns=2": [[1], [2]]}),
        ("n,x\nbo,\nal,3", (2, 1), {"columns=2": [[NAN], [3]]}),
        ("bo,\nal,3", (1, 1), {"columns=2": [[NAN], [3]]}),
        ("1,\n" * 200 + "1,2", (201, 2), {"columns=1-2": [[1, NAN]] * 200 + [[1, 2]]}),
        (
            "1,9007199254740993",
            (1, 2),
            {"dtype=int64": [[1, 2**53 + 1]], "dtype=float64": [[1, 2**53]]},
        ),
        ("18446744073709551615", (1, 1), {"dtype=uint64": [[2**64 - 1]]}),
        ("1,(2-3j)", (1, 2), {"dtype=complex128": [[1, 2 - 3j]]}),
        ("0\n0.5\n1.0", (1, 1), {"header=true": [[0.5], [1]], "header=false": [[0], [0.5], [1]]}),
        ("0,1,2\n7,3,4", (1, 1), {"header=true": [[7, 3, 4]]}),
        (
            ",1.5\n,3.5",
            (1, 1),
            {"columns=1-2": [[NAN, 1.5], [NAN, 3.5]], "columns=2": [[1.5], [3.5]]},
        ),
        ("1.5,,\n", (1, 2), {"columns=1-3": [[1.5, NAN, NAN]], "columns=1": [[1.5]]}),
        ("a b\n1 5 6\n2 7 8", (2, 1), {"columns=2-3": [[5, 6], [7, 8]]}),
        ("1,2\n#\xa1DIV/0!,3", (2, 1), {"columns=2": [[2], [3]]}),
        ("1,-\n2,3", (1, 2), {"missing=-": [[1, NAN], [2, 3]]}),
        (
            ",a\n" + "".join(f"{i},1\n" for i in range(200)) + "All,200",
            (202, 1),
            {"columns=2": [[1]] * 200 + [[200]]},
        ),
    ],
    ids=lambda x: x[:30] if isinstance(x, str) else "",
)
def test_a_refusal_names_the_cell_and_an_option_that_settles_it(text, place, outcomes):
    with pytest.raises(Error, match="^row {}, column {} is ".format(*place)) as refusal:
        read(text)
    for advice, expected in outcomes.items():
        assert f"?{advice}" in str(refusal.value)
        assert_reads(text, expected, **dict([advice.split("=")]))


PROSE = [
    "Each of the 569 samples was measured twice, in 1995",
    "Class distribution: 357 benign, 212 malignant",
    'See "Table 2, and 3 others',
    "1. Title: a study of 3 kinds of iris",
    "Note that the data, as given, are raw",
    "Values lie in [0, 1], and none is missing",
]
TABLE = "1.5,2,3\n4,5,6.5\n7,8,9\n"
ROWS = [[1.5, 2, 3], [4, 5, 6.5], [7, 8, 9]]


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("569,30,malignant,benign\n" + ("1.5," * 30 + "0\n") * 3, {}, [[[1.5] * 30 + [0]] * 3]),
        ("3,2,a,b,c\n" + TABLE, {}, [ROWS]),
        ("3,2\n" + TABLE, {"header": True}, [ROWS]),
        ("words\n" * 2500 + TABLE, {}, [ROWS]),
        ("a,b\n1,2\n,\n", {}, [[[1, 2], [NAN, NAN]], [[1, 2]]]),
        (",\n1,2\n", {}, [[[NAN, NAN], [1, 2]], [[1, 2]]]),
        ("x\n\n1\n\n2\n", {}, [[[NAN], [1], [NAN], [2]], [[1], [2]]]),
        ("1 2\n \n3 4\n", {}, [[[1, 2], [NAN, NAN], [3, 4]], [[1, 2], [3, 4]]]),
        ("1,2\n,\n3,4\n", {"dtype": "int8"}, [[[1, 2], [NAN, NAN], [3, 4]], [[1, 2], [3, 4]]]),
        ("n;x\nbo;1,234\n", {}, [[[1234]], [[1.234]]]),
        ("x\n1\n-\n2\nn.a.\n3\n", {}, [[[1], [NAN], [2], [NAN], [3]]]),
        ("1,2\n3,-\n4,5,6\n", {}, []),
        ("1.5,9007199254740993\n", {}, [[[1.5, 2**53]]]),
        ("1,2\n".encode("utf-16-be"), {}, [[[1, 2]]]),
        ("x = [[1, 2, 3],\n     [4, 5, 6]]\n", {}, []),
    ],
    ids=lambda x: x[:30] if isinstance(x, str) else "",
)
def test_advice_is_every_way_that_reads_the_file_and_no_other(text, options, expected):
    with pytest.raises(Error) as refusal:
        read(text, **options)
    results = [read(text, **options | x)[0].tolist() for x in advised(str(refusal.value))]
    np.testing.assert_equal(results, expected, err_msg=str(refusal.value))


@pytest.mark.parametrize(("header", "delimiter"), [("", ","), ("", " "), ("\nx,y,z\n", ";")])
def test_a_table_under_prose_is_read_or_all_advice_leads_to_it(header, delimiter):
    for lines, count in itertools.product([*([x] for x in PROSE), PROSE], (60, 150)):
        for times in (1, 40):
            prose = "".join(f"{x}\n" for x in itertools.islice(itertools.cycle(lines), count))
            text = prose + (header + TABLE * times).replace(",", delimiter)
            try:
                results = [read(text)[0].tolist()]
            except FormatError as error:
                results = [read(text, **x)[0].tolist() for x in advised(str(error))]
            assert results, text
            assert results == [ROWS * times] * len(results), text


def test_an_ambiguity_that_no_option_gets_past_names_what_is_in_the_way():
    with pytest.raises(FormatError, match=r"header or data; no option .* row 3, '5', ends before"):
        read("0,1\n.5,.25\n5\n")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_advice_on_a_long_file_is_tried_on_its_top_and_its_fault(encoding, monkeypatch):
    monkeypatch.setattr("fartensor_formats.csv.excerpt._TOP_BYTES", 100)
    monkeypatch.setattr("fartensor_formats.csv.excerpt.CSV_BLOCK_BYTES", 64)
    monkeypatch.setattr("fartensor_formats.csv.lines.CSV_ENCODING_BYTES", 64)
    text = ("1,2\n" * 500 + "3,-\n4,n.a.\n" + "5,6\n" * 500).encode(encoding)
    with pytest.raises(FormatError, match=r"row 501.*\(tried on part of the file\)") as refusal:
        read(text)
    assert advised(str(refusal.value)) == [{"missing": "-,n.a."}, {"columns": "1"}]
    with pytest.raises(FormatError, match=r"use \?columns=2 \(tried"):
        read(("n,x\n" + '"a\nb\nc\nd",1\n' * 500).encode(encoding))


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", {}, "it is empty"),
        ("\n# nothing\n", {}, "no rows of numbers"),
        ("x = [\n1,\n2,\n3\n]\n", {}, "looks like JSON among other text"),
        ("1\n", {"skip_rows": 10**30}, "no rows of numbers after"),
        ("a,b\n", {}, r"no numbers.*\?header=true"),
        ("a,b\nc,d\n", {}, "row 2, column 1 is 'c'"),
        ("a,b\n1,2\n", {"header": False}, "row 1, column 1 is 'a'"),
        ("a\n1\n", {"header": False}, "row 1, column 1 is 'a'"),
        ("a,b\n1,x\n3,4", {}, "row 2, column 2 is 'x'"),
        ("n,x\nbo,oops\nal,3", {"columns": "x"}, "row 2, column 2 is 'oops'"),
        ("#DIV/0!,1\n2,3", {}, "row 1, column 1 is '#DIV/0!'"),
        ("1\n2\nabout 3", {}, "row 3, column 1 is 'about 3'"),
        ("a,b\nNA,x\n1,2", {}, "row 2, column 2 is 'x'"),
        ("1\n2\nx", {}, "row 3, column 1 is 'x'"),
        ("a,b\n1,5,2,5", {}, r"row 1 has 2 names, but row 2 has 4 cells.*\?skip_rows=1"),
        ("a,b,c\n1,2", {}, "row 1 has 3 names, but row 2 has 2 cells"),
        ("1,2,3\n4,5\n", {}, "row 2, '4,5', ends before column 3"),
        ("1,2\n3,4,5\n", {}, "row 2, column 3 is '5'"),
        ("1,2\nPart two\n3,4", {}, "row 2, 'Part two', ends before column 2"),
        ("1.5;2\n3,5;4", {}, "row 2, column 1 is '3,5', but row 1, column 1 is '1.5'"),
        ("1.5;2", {"decimal": ","}, r"row 1, column 1 is '1.5'.*\?decimal=point"),
        ("1;2\n3;1 000", {"thousands": "none"}, "row 2, column 2 is '1 000'"),
        ('1,2\n3,"4\n5,6', {}, "row 2, column 2 opens a quote"),
        ("1,2\n3,\x004\n5,6\n", {}, "row 2 has a NUL"),
        ("1;2\n3;4\xa0000".encode("cp1252"), {"encoding": "utf-8"}, r"row 2.*\?encoding="),
        ("a,b\n1,2", {"columns": "3"}, "the columns are 1 to 2"),
        ("a,b\n1,2", {"columns": "c"}, r"the header is \['a', 'b'\]"),
        ("1,2", {"columns": "1-2,1,1"}, "column 1 twice"),
        ("1,25 300,5", {}, r"row 1 .* column 1.*\?delimiter=comma.*\?delimiter=space"),
        ("a,a\n1,2", {"columns": "a"}, "names columns 1 and 2"),
    ],
)
def test_a_damaged_table(text, options, message):
    with pytest.raises(FormatError, match=message):
        read(text, **options)


@pytest.mark.parametrize(
    "cell", ["1_000", "\u0661", "0x10", "1e", "--1", "5%", "1 2", "12,34,5", '"1"2', "-", "an"]
)
def test_what_is_not_a_number(cell):
    with pytest.raises(FormatError, match=f"row 2, column 2 is '{re.escape(cell)}', not a number"):
        read(f"1;2\n3;{cell}\n5;6")


@pytest.mark.parametrize(
    ("cell", "dtype"),
    [
        *((cell, "int64") for cell in ("3.5", "", "NA", "nan", "inf", "1e999999999", 2**63)),
        ("3.00000000000000000001", "int8"),
        (-1, "uint64"),
        (2, "bool"),
        (70000, "float16"),
        ("1e999", "float64"),
        ("1+1e999j", "complex128"),
        ("9" * 500, None),
    ],
    ids=lambda x: str(x)[:25],
)
def test_a_value_that_does_not_fit(cell, dtype):
    with pytest.raises(DTypeError, match=r"^row 2, column 2 is "):
        read(f"1,0\n1,{cell}\n", dtype=dtype)


def test_stated_options():
    assert_reads("3.0,1e3,9007199254740993.0", [[3, 1000, 2**53 + 1]], dtype="int64")
    assert_reads("1:2:3\n4:5:6", [[6, 4, 5]], delimiter=":", skip_rows=1, columns="3,1-2")
    assert_reads("1,234;5", [[1.234, 5]], thousands="none")
    assert_reads("# a,b\n1,2", [[1, 2]], header=True)
    assert_reads("a,b\n", np.empty((0, 2)), header=True)


@pytest.mark.parametrize(
    ("option", "values"),
    {
        "dtype": ["text", "U3"],
        "delimiter": ["", ",,", '"', "1", "\n", 5, b","],
        "decimal": [";", []],
        "thousands": ["x"],
        "header": ["maybe", 2],
        "skip_rows": [-1, 1.5, "x"],
        "columns": ["", "1,,2", [1]],
        "missing": ["#x", [None], {}],
        "empty_rows": ["keep", True],
        "encoding": ["nothing", "zlib", "punycode", "a\0", 8],
    }.items(),
)
def test_bad_options(option, values):
    for value in values:
        with pytest.raises(ArgumentError, match=f"^{option} must be "):
            csv.Options(**{option: value})


def test_options_are_normalised_and_checked_together():
    options = csv.Options(delimiter="tab", decimal="comma", header="false", skip_rows="2")
    assert options == csv.Options(delimiter="\t", decimal=",", header=False, skip_rows=2)
    with pytest.raises(ArgumentError, match="cannot both be comma"):
        replace(options, thousands=",")


def test_evidence_far_down_the_file(small_blocks):
    assert_reads("1,234;5\n" * 200 + "0,5;1", [[1.234, 5]] * 200 + [[0.5, 1]])
    assert_reads("1;5\n" * 200 + "0,5;1", [[1, 5]] * 200 + [[0.5, 1]])
    with pytest.raises(FormatError, match=r"row 1, column 1 .* row 201.*\?thousands=point"):
        read("1.234\t5\n" * 200 + "0,5\t1")


@pytest.mark.parametrize(
    ("start", "unit", "kind", "message"),
    [
        (b"", b"1", LimitError, "row 1 is too long"),
        (b"", b"1," * limits.MAX_CSV_COLUMNS + b"1\n", LimitError, "too many columns"),
        (b"", b"\n", LimitError, "no table starts"),
        (b"", b"# note\n", LimitError, "no table starts"),
        (b"", b"some\nwords\n", FormatError, "row 2, column 1"),
        (b'1,2\n3,"', b"4,5\n", FormatError, "row 2, column 2 opens a quote"),
        (b"1,2\n", b"a note\n", FormatError, "row 2"),
    ],
    ids=lambda x: x if isinstance(x, str) else "",
)
def test_limits_are_met_early(start, unit, kind, message):
    stream = io.BytesIO(start + unit * (8 * limits.MIB // len(unit)))
    with pytest.raises(kind, match=message):
        csv.read(Reader(stream), csv.Options(), spell)
    assert stream.tell() < 3 * limits.MIB


def test_the_values_are_held_but_not_the_text():
    stream = io.BytesIO((b"0.12345678901234567890123456789012345678," * 9 + b"1\n") * 20_000)
    tracemalloc.start()
    try:
        table = csv.read(Reader(stream), csv.Options(), spell)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < table.payload.spec.nbytes + 2 * limits.MIB < stream.tell()


@pytest.mark.parametrize("dtype", DTYPES.values(), ids=str)
def test_any_bits_come_back(dtype):
    rng = np.random.default_rng(0)
    for shape in [(), (7,), (1, 5), (40, 2), (30, 9)]:
        count = int(np.prod(shape))
        bits = rng.integers(0, 2 if dtype.kind == "b" else 256, count * dtype.itemsize, np.uint8)
        array = bits.view(dtype).reshape(shape)
        back, table = read(encoded(array), dtype=dtype)
        assert (back.shape, table.skipped) == ((*shape, 1, 1)[:2], [])
        with np.errstate(invalid="ignore"):
            known = array.reshape(-1) == array.reshape(-1)
            assert (back == back).reshape(-1).tolist() == known.tolist()
        assert back.reshape(-1)[known].tobytes() == array.reshape(-1)[known].tobytes()


def test_what_is_written():
    assert encoded(np.array([[0.96, -0.0], [NAN, np.inf]], "f4")) == b"0.96,-0.0\nnan,inf\n"
    assert encoded(np.array([1 - 2j, complex(NAN, np.inf)])) == b"1.0-2.0j\nnan+infj\n"
    assert encoded(np.array([[True, False]])) == b"1,0\n"
    assert encoded(np.empty((3, 0))) == b""
    with pytest.raises(ShapeError, match=r"\(1, 2, 3\)"):
        csv.encode(Payload.of(np.ones((1, 2, 3))))


@pytest.mark.parametrize(
    "array",
    [
        np.array([[NAN], [NAN], [1], [NAN]]),
        np.full((2000, 1), NAN),
        np.arange(10_000.0).reshape(2, -1),
        np.array([[0x15AE43FD, 0x15AE43FE]], "u4").view("f4"),  # Rounded twice, one is the other.
    ],
)
def test_awkward_round_trips(array):
    assert_reads(encoded(array), array, dtype=array.dtype)


def test_random_tables_in_random_dialects(small_blocks):
    rng = random.Random(0)
    for _ in range(400):
        height, width = rng.randint(1, 12), rng.randint(2, 5)
        delimiter = rng.choice(",;\t| ")
        mark, quoted = rng.choice(".,"), rng.random() < 0.3
        array = np.array([round(rng.uniform(-999, 999), 2) for _ in range(height * width)])
        array = array.reshape(height, width)
        array[1:, 1:][np.array([rng.random() < 0.2 for _ in range(height - 1)], bool)] = NAN
        absent = rng.choice(["NA", "n/a", "NULL" if delimiter == " " else ""])
        rows = [[absent if np.isnan(x) else str(x).replace(".", mark) for x in r] for r in array]
        names = [f"c{i}" for i in range(width)] if rng.random() < 0.5 else None
        form = '"{}"' if quoted or mark == delimiter else "{}"
        tail = rng.choice(["", "", delimiter])
        lines = [delimiter.join(map(form.format, x)) + tail for x in filter(None, [names, *rows])]
        for _ in range(rng.randrange(3)):
            lines.insert(rng.randint(0, len(lines)), rng.choice(["", "# note, 1, 2"]))
        if rng.random() < 0.3:
            lines.insert(0, "Measurements")
        end = rng.choice(["\n", "\r\n", "\r"])
        text = end.join(lines) + rng.choice(["", end])
        data = text.encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"]))
        is_ambiguous = (delimiter, mark) == (" ", ",")  # As 1,25 300,5 is.
        table = assert_reads(data, array, decimal=mark if is_ambiguous else None)
        assert (table.columns, table.missing) == (names, np.isnan(array).sum()), text


def test_any_text_is_read_or_refused_with_advice_that_works():
    rng = random.Random(0)
    pieces = [*'01,,;;..\n\n\n\t "#-e', "234", "abc", "NA", "Total", "nan", "\xa0", "2j", "sep="]
    choices = [{}, {}, {"header": True}, {"header": False}, {"columns": "2"}, {"dtype": "int8"}]
    followed = 0
    for options in itertools.islice(itertools.cycle(choices), 900):
        text = "".join(rng.choices(pieces, k=rng.randint(1, 14)))
        try:
            array, _ = read(text, **options)
        except (FormatError, DTypeError) as error:
            followed += len([read(text, **options | x) for x in advised(str(error))])
            continue
        assert array.size or options.get("header"), text
    assert followed > 50
