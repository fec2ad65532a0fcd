"""Logs, as a JSON object a line on standard error. They follow an exam by its opaque id."""

import json
import logging
import threading
import traceback
from datetime import datetime
from pathlib import Path


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        error = record.exc_info[1] if record.exc_info else None
        fields = {
            "time": datetime.fromtimestamp(record.created).astimezone().isoformat("T", "seconds"),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
            "exam": getattr(record, "exam", None),
            "error": error and where(error),
        }
        return json.dumps({name: value for name, value in fields.items() if value})


def where(error: BaseException) -> str:
    """An unforeseen error's kind and place, but not its text, which may quote a patient's data."""
    frames = traceback.extract_tb(error.__traceback__)[-3:]
    places = ", ".join(f"{Path(frame.filename).name}:{frame.lineno}" for frame in frames)
    cause = getattr(error, "strerror", None) or getattr(error, "sqlite_errorname", None)
    return " ".join(filter(None, (type(error).__name__, cause and f"({cause})", "at", places)))


def start_logging() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonLines())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    threading.excepthook = lambda failure: logging.error(
        "a thread failed", exc_info=failure.exc_value
    )
    for package in ("edge", "engines", "dicom_node"):
        logging.getLogger(package).setLevel(logging.INFO)
