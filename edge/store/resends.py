"""What an object means for a stored image that has the same UID.

Scanners resend, correct and refile images, and some reuse UIDs. In doubt both are kept: a
duplicate costs nothing, and a lost view can turn a worse eye into a normal one.
"""

from enum import Enum, auto
from itertools import filterfalse

from pydicom.uid import DeflatedExplicitVRLittleEndian

from dicom_node.header import Header, Kind
from edge.store.arrivals import exams_in_doubt
from edge.store.database import Row, Store
from edge.store.records import HEADER
from sonoeye_runtime.categories import Eye
from sonoeye_runtime.left_out import Reason
from sonoeye_runtime.scores import ScoredObject


class Relation(Enum):
    REPEATS = auto()
    REPLACES = auto()
    """At once: the earlier one has moved, or was of no use."""
    CORRECTS = auto()
    """Once it has proved readable."""
    UNRELATED = auto()


def relatives(
    db: Store, exam: str, header: Header, content: str, association: str
) -> dict[Relation, list[Row]]:
    """The stored images that have this object's UID, by what it means for each."""
    rows = db.rows(
        """SELECT images.*, study_uid FROM images JOIN exams ON exams.id = exam_id
           WHERE sop_uid = ? AND sop_uid != ''""",
        header.sop_uid,
    )
    found: dict[Relation, list[Row]] = {relation: [] for relation in Relation}
    for row in rows:
        found[_relation(row, exam, header, content, association)].append(row)
    repeats = found[Relation.REPEATS]
    if any(row["digest"] and not row["left_out"] for row in repeats):
        # The whole clip has come again, so a copy of it that was cut short can go.
        cut = (row for row in found[Relation.CORRECTS] if row["left_out"] == Reason.PARTLY_READ)
        found[Relation.REPLACES] += cut

    def may_be_another_image(row: Row) -> bool:
        if any(_came_in(row) & _came_in(repeat) for repeat in repeats):
            return True  # it came beside this one
        if repeats and row["left_out"] == Reason.REFUSED and row["content"] not in ("", content):
            return True  # what was refused is not what has come again
        shared = any(other["study_uid"] and other["exam_id"] != exam for other in rows)
        return shared and not row["study_uid"] and exam not in exams_in_doubt(db, row["exam_id"])

    found[Relation.REPLACES] = list(filterfalse(may_be_another_image, found[Relation.REPLACES]))
    return found


def note_repeat(db: Store, image: Row, association: str) -> None:
    associations = " ".join(sorted(_came_in(image) | {association}))
    db.rows("UPDATE images SET association = ? WHERE id = ?", associations, image["id"])


def _came_in(image: Row) -> set[str]:
    return set(image["association"].split())


def _relation(earlier: Row, exam: str, header: Header, content: str, association: str) -> Relation:
    before = HEADER.validate_json(earlier["header"])
    same_exam, same_pixels = earlier["exam_id"] == exam, earlier["content"] == content
    beside = association in _came_in(earlier) and not same_pixels
    if not earlier["study_uid"]:
        return (
            Relation.REPLACES if same_exam or (header.exam and not beside) else Relation.UNRELATED
        )
    if not header.exam or before.kind is not header.kind:
        return Relation.UNRELATED
    if not same_exam:
        # Between syntaxes, only decoding could tell.
        comparable = before.syntax == header.syntax != DeflatedExplicitVRLittleEndian
        moved = same_pixels or (not comparable and before.series_uid == header.series_uid)
        return Relation.REPLACES if moved else Relation.UNRELATED

    unseen = earlier["left_out"] in (Reason.UNREADABLE, Reason.REFUSED)
    other_eye = before.eye is not header.eye and not (unseen and before.eye is Eye.UNKNOWN)
    if beside or (other_eye and not same_pixels):
        return Relation.UNRELATED  # unless it decodes to the same picture
    if unseen:
        return Relation.REPLACES
    same_facts = all(getattr(before, n) == getattr(header, n) for n in ("eye", "age", "synthetic"))
    if same_pixels and same_facts and not earlier["corrected"]:
        return Relation.REPEATS
    return Relation.CORRECTS if header.kind is Kind.SCAN else Relation.REPLACES


def settle_corrections(db: Store, image: int, scored: ScoredObject) -> list[str | None]:
    """For an image that has just been scored. Returns the files of those that it supersedes."""
    earlier = """id < ?1 AND sop_uid != '' AND (exam_id, sop_uid) =
                 (SELECT exam_id, sop_uid FROM images WHERE id = ?1 AND NOT corrected)"""
    if not scored.digest:
        db.rows(f"UPDATE images SET corrected = 0 WHERE corrected AND {earlier}", image)
        return []
    query = f"DELETE FROM images WHERE (corrected OR digest = ?2) AND {earlier} RETURNING file"
    return db.column(query, image, scored.digest)
