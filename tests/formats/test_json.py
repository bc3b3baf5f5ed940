"""Long JSON is read a window at a time. With tiny windows, it must read as it does whole."""

import json
import re
from io import BytesIO

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fartensor_formats import json as reading
from fartensor_formats.json import arrays, streams
from fartensor_formats.missing import Markers
from fartensor_formats.reader import Reader
from fartensor_protos import limits
from fartensor_protos.dtypes import DTYPES
from fartensor_protos.errors import Error, FormatError, LimitError

WORDS = st.text('a,:[]{}"\\é \n', max_size=6)
DOCUMENTS = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | WORDS,
    lambda inner: st.lists(inner, max_size=6) | st.dictionaries(WORDS, inner, max_size=4),
    max_leaves=25,
)


def in_windows(text, window, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(streams, "WINDOW_BYTES", window)
        return reading.parse_from(Reader(BytesIO(text.encode())), "utf-8", **options)


@settings(max_examples=150)
@given(DOCUMENTS, st.integers(1, 30), st.sampled_from([None, 2]), st.data())
def test_any_document_and_any_damage_to_it(document, window, indent, data):
    text = json.dumps(document, indent=indent, ensure_ascii=False)
    assert in_windows(text, window, is_data=False) == document
    at = data.draw(st.integers(0, len(text)))
    damaged = text[:at] + data.draw(st.sampled_from(["", *',:[]{}"x'])) + text[at + 1 :]
    try:
        expected = json.loads(damaged)
    except ValueError:
        with pytest.raises(FormatError, match="not valid JSON"):
            in_windows(damaged, window, is_data=False)
    else:
        assert in_windows(damaged, window, is_data=False) == expected


def outcome(text, window, dtype):
    try:
        document = in_windows(text, window)
        return reading.read(document, dtype, set(DTYPES.values()), Markers(["-9"]), "{}={}".format)
    except Error as error:
        return str(error)


@pytest.mark.parametrize("dtype", [None, "int16", "float32", "complex128"])
@pytest.mark.parametrize(
    "last",
    [
        *("[1, 2]", "[1, 2.5]", "[true, false]", '["NaN", null]', "[1, -9]"),
        *("[1, 18446744073709551615]", "[0.5, 9007199254740993]", "[1, 1e400]"),
        *('[1, "x"]', "[1]", "1", "[1, [2]]", "[1, {}]", "[1 2]"),
    ],
)
def test_an_array_or_its_refusal_is_the_same_in_pieces(monkeypatch, last, dtype):
    rows = "[" + "[0, 1],\n" * 5
    text, dtype = f'{{"data": [{rows}[2, 3]], {rows}{last}]]}}', dtype and DTYPES[dtype]
    whole = outcome(text, 1000, dtype)
    monkeypatch.setattr(arrays, "_PIECE", 3)
    for window in (4, 20, 70):
        found = outcome(text, window, dtype)
        if isinstance(whole, str) and "not valid JSON" in whole:
            assert re.search("at line .*", found)[0] == re.search("at line .*", whole)[0]
        else:
            np.testing.assert_array_equal(found, whole, strict=True)


def test_a_long_array_is_numpys_and_is_charged_for():
    array, held = np.random.default_rng(0).normal(size=(3, 9000, 2)), []
    text = f"// Weights\n```json\n{json.dumps(array.tolist())}\n```\n".encode("utf-16")
    document = reading.parse_from(Reader(BytesIO(text)), None, held.append)
    np.testing.assert_array_equal(reading.read_inline(document, None, {array.dtype}), array)
    assert 2 * array.nbytes < sum(held) < 3 * array.nbytes


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[" * 100_000, "nested too deeply"),
        (f'["{"a" * limits.MAX_JSON_ITEM_BYTES}"]', "a string or a number of over 1 MiB"),
        ("[" + "{}," * limits.MAX_JSON_FIELDS + "{}]", "too many objects; the limit is 262144"),
    ],
    ids=["deep", "long", "many"],
)
def test_limits(text, message):
    with pytest.raises(LimitError, match=message):
        reading.parse(text.encode())


def test_a_character_across_the_end_of_the_head_is_still_utf8():
    word = "a" * (limits.CSV_ENCODING_BYTES - 3) + "é"
    assert reading.parse_from(Reader(BytesIO(f'["{word}"]'.encode())), None, is_data=False) == [
        word
    ]
