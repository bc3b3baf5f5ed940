"""Reading a part of a file."""

from contextlib import ExitStack

import pytest

from fartensor._io.mapped import OwnFiles
from fartensor_formats.parts import boxes, contents
from fartensor_formats.parts.watched import Watched
from fartensor_protos.errors import CancelledError, OutOfRangeError
from tests.support.datasets import ARRAYS, write_all


def test_every_reader_stops_at_a_cancel(tmp_path):
    write_all(tmp_path)

    def check():
        if is_cancelled:
            raise CancelledError

    # Those two are so small that they have been read by the time that they are open.
    for path in ARRAYS.keys() - {"x.csv", "x.npz"}:
        is_cancelled = False
        with ExitStack() as opened:
            found = contents.of_path(Watched(OwnFiles(), check), str(tmp_path / path), opened, None)
            source = contents.chosen(found, ARRAYS[path][0], "key=")
            is_cancelled = True
            with pytest.raises(CancelledError):
                list(source.payload(boxes.whole(source.spec.shape)).chunks)


@pytest.mark.parametrize("words", [[0, 6, 1], [4, 2, 1], [0, 2, 5], [0, 2, 0], [0, 1], []])
def test_a_box_from_outside_must_lie_within_the_array(words):
    with pytest.raises(OutOfRangeError):
        boxes.from_words(words, (5,))
