"""Working out what separates the cells.

`csv.Sniffer` goes by how regularly a character occurs, and a decimal comma is as regular as any
delimiter. Here the delimiter is the one that leaves the most digits in cells that are numbers.
"""

import re
from contextlib import suppress
from statistics import mode

from fartensor_formats.advice import Way, refusal, way
from fartensor_formats.csv.cells import SPACES, Cell, is_number
from fartensor_formats.csv.heading import Heading
from fartensor_formats.csv.options import WORDS, Options
from fartensor_formats.csv.records import Record, records
from fartensor_protos.errors import FormatError, quote

_CANDIDATES = "\t;|, "  # The earlier wins a tie, since numbers may have the later ones in them.
_JUDGED_CHARS = 2000  # Of each line.

_DECLARATION = re.compile(r'"?sep=([^\w"+.-])"?[,;\t ]*', re.IGNORECASE)
_NOT_DIGITS = re.compile("[^0-9]+")
# No program that writes two integers writes 1,05 or -0,5 or 1 234,5.
_ONE_NUMBER = re.compile(f"[, ]0[0-9]|^-0,|[{SPACES}].*,")


def declared(line: str) -> str | None:
    """The delimiter that a first line such as `sep=;` tells Excel to use."""
    match = _DECLARATION.fullmatch(line)
    return match[1] if match else None


def likeliest(sample: list[str], options: Options) -> str:
    sample = [line[:_JUDGED_CHARS] for line in sample]
    text = "\n".join(sample)
    # A mark that is said to be in the numbers can be the delimiter only where they are quoted.
    marks = (options.decimal, options.thousands)
    barred = [x for x in marks if f'"{x}' not in text and f'{x}"' not in text]
    scores = {x: _score(sample, x) for x in _CANDIDATES if x in text and x not in barred}
    best = max(scores, key=scores.__getitem__, default=None)
    if best and scores[best]:
        return best
    # One column, then. A stray comma makes a row too long, and does not pass for a decimal mark.
    return ";" if "," in barred else ","


def _score(sample: list[str], delimiter: str) -> float:
    widths, score = [], 0.0
    with suppress(FormatError):  # A quote may close past the sample, or with another delimiter.
        for record in records(iter(sample), 1, delimiter):
            if numbers := list(filter(is_number, record.cells)):
                widths.append(len(record.cells))
                digits = len(_NOT_DIGITS.sub("", "".join(numbers))) or 1
                # Spaces also cut numbers out of dates and prose, which should count for little.
                is_prose = delimiter == " " and len(numbers) < len(record.cells)
                score += digits / 100 if is_prose else digits
    return score if widths and mode(reversed(widths)) > 1 else 0


def check_choice(heading: Heading, delimiter: str) -> None:
    """Refuse a comma or a space that may as well be part of the numbers."""
    titles, header, rows, _ = heading
    split = [record for record in rows if len(record.cells) > 1]
    if delimiter not in ", " or not split:
        return
    if delimiter == "," and header and len(header.cells) == len(split[0].cells):
        return
    texts = [record.text.strip() for record in rows]
    if all(map(is_number, texts)):
        # Lines such as 1,5 are two columns, unless there is a sign that each is one number.
        signs = [record for record in split if _ONE_NUMBER.search(record.text.strip())]
        above = [header] if header else titles[-1:]
        has_one_name = any(len(record.cells) == 1 for record in above)
        if signs or has_one_name or len(split) < len(rows):
            raise _may_be_one_number((signs or split)[0], delimiter)
    elif delimiter == "," and all(" " in x and all(map(is_number, x.split())) for x in texts):
        problem = f"row {split[0].row} is {quote(split[0].text)}"
        raise refusal(
            FormatError(f"{problem}, where column 1 may end at a comma or at a space"),
            _separating(","),
            _separating(" "),
        )


def _may_be_one_number(witness: Record, delimiter: str) -> FormatError:
    word = WORDS[delimiter]
    ways = [way(f"the {word} separates thousands", thousands=word)]
    if delimiter == ",":
        ways.append(way("the comma is the decimal mark", decimal="comma"))
    cell = Cell(witness.row, 1, witness.text.strip())
    error = FormatError(f"{cell}, which may be one number or {len(witness.cells)} cells")
    return refusal(error, *ways, _separating(delimiter))


def _separating(delimiter: str) -> Way:
    return way(f"the {WORDS[delimiter]} separates cells", delimiter=WORDS[delimiter])
