"""Following the advice in a refusal, as each door writes it."""

import ast
import re
import shlex
from urllib.parse import quote, unquote


def spell(option, value):
    return f"?{option}={quote(value, ',')}"


def advised(message):
    """The options of each way that is advised as query parameters."""
    pairs = (re.findall(r"\?(\w+)=(\S*)", way) for way in _ways(message))
    return [{option: unquote(value) for option, value in way} for way in pairs]


def advised_keywords(message):
    calls = (ast.parse(f"f({way.replace(' and ', ', ')})", mode="eval") for way in _ways(message))
    return [{x.arg: ast.literal_eval(x.value) for x in call.body.keywords} for call in calls]


def advised_flags(message):
    return [shlex.split(way.replace(" and ", " ")) for way in _ways(message)]


def _ways(message):
    return re.findall(r", use (.*?)(?=; if | \(tried|$)", message.strip())
