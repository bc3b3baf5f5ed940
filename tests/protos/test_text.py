import subprocess
import sys

import pytest

from fartensor_protos.errors import FormatError
from fartensor_protos.text import decode


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
def test_short_texts_come_back(encoding):
    for text in ("", "7", "°C\n1\n", "€\n-4.93\n", "1,2\n\x1a", "PAR1,PAR2\n1,2\n", "+ADE-"):
        assert decode(text.encode(encoding)) == text


def test_a_stated_encoding_that_cannot_be_right_is_named():
    with pytest.raises(FormatError, match="not utf-16 text"):
        decode(b"1,2\n", "utf-16")


def test_importing_the_client_does_not_import_the_detector():
    check = "import sys, fartensor; print('chardet' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", check], text=True) == "False\n"
