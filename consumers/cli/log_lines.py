"""Log lines on stderr, as text or JSON."""

import json
import logging
import sys
from datetime import UTC, datetime

from ..evaluation.display import printable


class _Text(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        level = f"{record.levelname.lower()}: " if record.levelno > logging.INFO else ""
        erase = "\r\x1b[K" if sys.stderr.isatty() else ""  # a progress bar may be on this line
        print(f"{erase}{level}{printable(record.getMessage())}", file=sys.stderr, flush=True)


class _Json(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        print(json.dumps(line), file=sys.stderr, flush=True)


def start(style: str | None = None) -> logging.Logger:
    log = logging.getLogger("streamnb")
    log.handlers = [_Json() if style == "json" else _Text()]
    log.setLevel(logging.INFO)
    # The client's own lines repeat each retry, and may hold its settings.
    logging.getLogger("kafka").handlers = [logging.NullHandler()]
    return log
