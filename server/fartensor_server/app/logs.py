"""The server's log, on standard error: as text, or as one JSON object on each line."""

import json  # orjson refuses a message that is not valid Unicode, and cannot keep to ASCII.
import logging
import os
import sys
from datetime import UTC, datetime
from enum import StrEnum


class LogFormat(StrEnum):
    text = "text"
    json = "json"


def configure(format: LogFormat, level: int, *, access: bool) -> None:
    handler = logging.StreamHandler()
    plain = logging.Formatter("%(asctime)s fartensor %(levelname)s %(message)s")
    handler.setFormatter(_JsonFormatter() if format is LogFormat.json else plain)
    logging.basicConfig(level=level, handlers=[handler])
    logging.captureWarnings(True)
    logging.getLogger("fartensor_server.access").disabled = not access
    if format is LogFormat.json:
        # gRPC's core writes lines of its own, such as one for each failed TLS handshake.
        os.environ.setdefault("GRPC_VERBOSITY", "NONE")


def tell(format: LogFormat, level: int, message: str) -> None:
    """Write to whoever started the server: plainly, unless a program is reading."""
    record = logging.LogRecord("fartensor_server", level, "", 0, message, None, None)
    text = _JsonFormatter().format(record) if format is LogFormat.json else message
    print(text, file=sys.stderr, flush=True)


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        return json.dumps(entry)
