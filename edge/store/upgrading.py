"""Brings an older data folder's database to the present format."""

import io
import sqlite3
from importlib.resources import files

import numpy as np

from edge.store.search import folded
from sonoeye_runtime.box import Box
from sonoeye_runtime.left_out import Reason
from sonoeye_runtime.scores import ScoredFrame, ScoredObject, Scores

FORMAT = 3


def run_script(connection: sqlite3.Connection, name: str, gives_format: int) -> None:
    """Runs the schema or one upgrade as a single transaction."""
    script = (files(__package__) / name).read_text("utf-8")
    connection.create_function("scores_from_format_2", 3, _scores_from_format_2)
    connection.create_function("folded", 1, folded)
    connection.execute("PRAGMA foreign_keys=OFF")  # tables are rebuilt
    with connection:
        connection.executescript(f"BEGIN IMMEDIATE; {script} PRAGMA user_version={gives_format};")
    connection.execute("PRAGMA foreign_keys=ON")


def _scores_from_format_2(frames: bytes | None, left_out: str | None, detail: str) -> bytes:
    arrays = "probabilities", "subtypes", "class_maps"
    scored = tuple(
        ScoredFrame(int(row["number"]), Box(*row["crop"].tolist()), *(row[a] for a in arrays))
        for row in (np.load(io.BytesIO(frames)) if frames else ())
    )
    return ScoredObject(
        (Scores(scored, Reason(left_out) if left_out else None, detail),)
    ).to_bytes()
