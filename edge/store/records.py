"""How headers, scores and revisions are kept in columns."""

import io
from dataclasses import astuple, replace

import numpy as np
from pydantic import TypeAdapter

from dicom_node.header import Header
from dicom_node.results.forms import Reference
from edge.store.database import Row
from sonoeye_runtime.box import Box
from sonoeye_runtime.left_out import Reason
from sonoeye_runtime.report import Revision
from sonoeye_runtime.scores import ScoredFrame, Scores

REVISION = TypeAdapter(Revision)
HEADER = TypeAdapter(Header)
_ARRAYS = {"probabilities": "<f4", "subtypes": "<f4", "class_maps": "<f4"}


def header_column(header: Header) -> str:
    """The patient is in the exam's row alone, where retention can remove them."""
    return HEADER.dump_json(replace(header, exam=None, details={})).decode()


def frames_column(frames: tuple[ScoredFrame, ...]) -> bytes | None:
    if not frames:
        return None
    arrays = [(name, kind, getattr(frames[0], name).shape) for name, kind in _ARRAYS.items()]
    rows = [(f.number, astuple(f.crop), *(getattr(f, name) for name in _ARRAYS)) for f in frames]
    np.save(file := io.BytesIO(), np.array(rows, [("number", "<i4"), ("crop", "<i4", 4), *arrays]))
    return file.getvalue()


def scores_of(image: Row) -> Scores:
    rows = np.load(io.BytesIO(image["frames"])) if image["frames"] else ()
    frames = tuple(
        ScoredFrame(int(row["number"]), Box(*row["crop"].tolist()), *(row[n] for n in _ARRAYS))
        for row in rows
    )
    reason = Reason(image["left_out"]) if image["left_out"] else None
    return Scores(frames, reason, image["detail"])


def reference_of(result: Row) -> Reference:
    return Reference(result["series_uid"], result["sop_class"], result["sop_uid"])
