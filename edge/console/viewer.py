"""The viewer: every view of an exam at full size, beside the patient's earlier exams."""

from dataclasses import asdict
from typing import Any

from fastapi import APIRouter, HTTPException, Response

from dicom_node.limits import FRAME_PIXELS
from edge.assessment.exam import ExamImage
from edge.console.pages import Here
from edge.console.thumbnails import best_frame, has_picture
from edge.store.overview import StoredExam, exam_as_assessed
from sonoeye_runtime.box import Box
from sonoeye_runtime.categories import FINDINGS
from sonoeye_runtime.left_out import LeftOutError
from sonoeye_runtime.scores import Place, View
from sonoeye_runtime.wording import Wording

_WHOLE_SCREEN = Box(0, 0, FRAME_PIXELS, FRAME_PIXELS)
_TELLING = 0.1
_EARLIER = """SELECT id FROM exams WHERE patient_id = ? AND patient_id != '' AND issuer = ?
              AND study_uid != '' AND hold IS NULL AND id != ?
              ORDER BY details ->> 'StudyDate' DESC, received_at DESC LIMIT 10"""
_NEXT_UNREAD = """SELECT id FROM exams INDEXED BY worklist WHERE urgency > 0 AND id != ?
                  ORDER BY urgency DESC, received_at DESC LIMIT 1"""

router = APIRouter()


@router.get("/exams/{id}/viewer")
def viewer_page(site: Here, id: str) -> Response:
    exam = site.exams.one(id)
    views = [
        _described(exam, image, view, site.words)
        for image in exam_as_assessed(site.db, id).images
        for view in image.views
        if image.path and has_picture(view.scores)
    ]
    others = map(site.exams.one, site.db.column(_EARLIER, exam.row.patient_id, exam.row.issuer, id))
    return site.page(
        "viewer",
        exam=exam,
        views=views,
        others=[(other, site.exams.reviews(other.id)) for other in others],
        findings=FINDINGS,
        next_unread=site.db.value(_NEXT_UNREAD, id),
    )


@router.get("/exams/{id}/images/{image}/frames/{number}")
def frame(site: Here, id: str, image: str, number: int) -> Response:
    """One whole screen, as the scanner showed it."""
    for stored in exam_as_assessed(site.db, id).images:
        if stored.source == image and stored.path and has_picture(stored.scored.views[0]):
            try:
                place = Place(number, _WHOLE_SCREEN)
                png = site.node.assessor.worker.preview(stored.path, place, None)
            except LeftOutError:
                break
            return Response(png, media_type="image/png")
    raise HTTPException(404)


def _described(exam: StoredExam, image: ExamImage, view: View, words: Wording) -> dict[str, Any]:
    """What the viewer's script needs to know of one view."""
    scores, eyes = view.scores, exam.report.assessment.eyes if exam.report else ()
    named = [f.id for eye in eyes if eye.eye is view.eye for f in eye.findings + eye.possible]
    opening = best_frame(scores, "") if named else scores.place or best_frame(scores, "")
    first = scores.place.number if scores.place else 1
    strongest = {name: best_frame(scores, name) for name in FINDINGS if scores.frames}
    return {
        "address": f"/exams/{exam.id}/images/{image.source}",
        "image": image.source,
        "pane": scores.pane,
        "eye": words.eyes[view.eye],
        "number": image.header.number,
        "note": words.left_out[scores.left_out] if scores.left_out else "",
        "first": first,
        "last": max(first, scores.last_frame, *(frame.number for frame in scores.frames)),
        "opening": opening.number if opening else first,
        "crop": opening and asdict(opening.crop),
        "mmPerPixel": scores.mm_per_pixel,
        "heatmaps": {
            name: {"frame": frame.number, "crop": asdict(frame.crop)}
            for name, frame in strongest.items()
            if frame
        },
        "telling": [
            frame.number
            for frame in scores.frames
            if any(frame.probability(name) >= _TELLING for name in named)
        ],
    }
