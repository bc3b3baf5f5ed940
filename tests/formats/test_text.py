import subprocess
import sys

import pytest

from fartensor_formats.text import decode
from fartensor_protos.errors import FormatError


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
def test_short_texts_come_back(encoding):
    for text in ("", "7", "°C\n1\n", "€\n-4.93\n", "1,2\n\x1a", "PAR1,PAR2\n1,2\n", "+ADE-"):
        assert decode(text.encode(encoding)) == text


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf_16_needs_no_byte_order_mark_from_five_characters(encoding):
    for text in ("1,2\r\n", "10\n20", "[1.5]", "é\n1\n2", "长度\t€\n1\t2\n"):
        assert decode(text.encode(encoding)) == text
    assert decode("1\n".encode(encoding), encoding) == "1\n"


def test_a_long_text_is_utf_8_wherever_its_first_accent_comes():
    for length in (*range(199_997, 200_002), 500_000):  # chardet looks at 200,000 bytes.
        text = "1" * length + "€ größe"
        assert decode(text.encode()) == text


def test_a_stated_encoding_that_cannot_be_right_is_named():
    with pytest.raises(FormatError, match="not utf-16 text"):
        decode(b"1,2\n", "utf-16")


def test_importing_the_client_does_not_import_the_detector():
    check = "import sys, fartensor; print('chardet' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", check], text=True) == "False\n"
