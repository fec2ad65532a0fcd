"""What an object means for a stored image that has the same UID.

Scanners resend, correct and refile images, and some reuse UIDs. In doubt both are kept: a
duplicate costs nothing, and a lost view can turn a worse eye into a normal one.
"""

from enum import Enum, auto

from pydicom.uid import DeflatedExplicitVRLittleEndian

from dicom_node.header import Header, Kind
from edge.store.database import Row, Store
from edge.store.records import HEADER
from sonoeye_runtime.left_out import Reason


class Relation(Enum):
    REPEATS = auto()
    REPLACES = auto()
    """At once: the earlier one has moved, or was of no use."""
    CORRECTS = auto()
    """Once it has proved readable."""
    UNRELATED = auto()


def relation(earlier: Row, exam: str, header: Header, content: str, association: str) -> Relation:
    before = HEADER.validate_json(earlier["header"])
    same_pixels = earlier["content"] == content
    # Between syntaxes, only decoding could tell.
    other_pixels = (
        not same_pixels and before.syntax == header.syntax != DeflatedExplicitVRLittleEndian
    )
    if not earlier["study_uid"]:
        return (
            Relation.REPLACES if header.exam or earlier["exam_id"] == exam else Relation.UNRELATED
        )
    if not header.exam or before.kind is not header.kind:
        return Relation.UNRELATED
    if earlier["exam_id"] != exam:
        moved = same_pixels or (not other_pixels and before.series_uid == header.series_uid)
        return Relation.REPLACES if moved else Relation.UNRELATED
    if earlier["left_out"] in (Reason.UNREADABLE, Reason.REFUSED):
        return Relation.REPLACES
    same_facts = all(getattr(before, n) == getattr(header, n) for n in ("eye", "age", "synthetic"))
    if same_pixels and same_facts and not earlier["corrected"]:
        return Relation.REPEATS
    if other_pixels and (before.eye is not header.eye or earlier["association"] == association):
        return Relation.UNRELATED
    return Relation.CORRECTS if header.kind is Kind.SCAN else Relation.REPLACES


def settle_corrections(db: Store, image: int, *, readable: bool) -> list[str | None]:
    """For an image that has just been scored. Returns the files of those that it corrects."""
    corrected = """corrected AND id < ?1 AND (exam_id, sop_uid) =
                   (SELECT exam_id, sop_uid FROM images WHERE id = ?1 AND NOT corrected)"""
    if readable:
        return db.column(f"DELETE FROM images WHERE {corrected} RETURNING file", image)
    db.rows(f"UPDATE images SET corrected = 0 WHERE {corrected}", image)
    return []
