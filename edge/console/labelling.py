"""The pages on which clinicians label the eyes whose reports are unclear."""

from collections import Counter
from collections.abc import Sequence
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Request, Response
from fastapi.responses import RedirectResponse

from edge.console.pages import Form, Here, Site
from edge.console.thumbnails import last_shown, thumbnails
from edge.store.actions import Actions
from edge.store.clinic_reports import clinic_reports
from edge.store.exports import export_warning
from edge.store.overview import exam_as_assessed
from edge.store.site_labels import SiteEye, awaiting_assessment, site_eyes
from sonoeye_runtime.bundle import MIN_POSITIVE_EYES
from sonoeye_runtime.categories import FINDINGS, NORMAL, Eye
from sonoeye_runtime.errors import SonoEyeError

_PAGE = 50

router = APIRouter()


@router.get("/labels")
def labels_page(site: Here, page: Annotated[int, Query(ge=1, le=10**6)] = 1) -> Response:
    eyes = _eyes(site)
    queue, start = _queue(eyes), (page - 1) * _PAGE
    return site.page(
        "labels",
        categories=(*FINDINGS, NORMAL),
        labelled=_counts(eyes),
        for_training=_counts([eye for eye in eyes if not eye.is_held_out()]),
        needed=MIN_POSITIVE_EYES,
        sources=Counter(eye.source for eye in eyes if eye.labels),
        unclear=len(queue),
        queue=queue[start : start + _PAGE],
        page=page,
        more=len(queue) > start + _PAGE,
        waiting=awaiting_assessment(site.db),
        warning=export_warning(site.db, site.node.settings.storage.keep_days),
    )


@router.get("/labels/{id}/{eye}")
def label_page(site: Here, id: str, eye: Eye) -> Response:
    """Shows nothing of what the model said, so that the label can judge it."""
    exam, assessed = site.exams.one(id), exam_as_assessed(site.db, id)
    if not (own := next((e for e in _eyes(site, id) if e.eye is eye), None)):
        raise HTTPException(404)
    return site.page(
        "label",
        exam=exam,
        eye=own,
        reports=clinic_reports(site.db, id).get(id, []),
        scans=thumbnails(assessed, None)[eye],
        last_image=last_shown(assessed),
        findings=FINDINGS,
    )


@router.post("/labels/{id}/{eye}")
def label(site: Here, request: Request, form: Form, id: str, eye: Eye) -> Response:
    try:
        side, seen = Eye(form["side"][0]), int(form["last_image"][0])
    except (KeyError, ValueError):
        raise HTTPException(400) from None
    ticked = set(form.get("finding", [])) & {*FINDINGS, NORMAL}
    if not ticked or (NORMAL in ticked and len(ticked) > 1):
        raise SonoEyeError("tick either the eye's findings, or that it has none")
    Actions(site.db, request.state.actor).review(id, eye, side, list(ticked - {NORMAL}), seen)
    following = (f"/labels/{each.exam.id}/{each.eye}" for each in _queue(_eyes(site)))
    return RedirectResponse(next(following, "/labels"), 303)


def _eyes(site: Site, exam: str | None = None) -> list[SiteEye]:
    return list(site_eyes(site.db, site.node.settings.reports.site_phrases(), exam))


def _counts(eyes: Sequence[SiteEye]) -> Counter[str]:
    return Counter(name for eye in eyes for name in eye.labels)


def _queue(eyes: Sequence[SiteEye]) -> list[SiteEye]:
    """Returns the unlabelled eyes, first those whose report may name the rarest finding."""
    counts = _counts(eyes)

    def rarity(eye: SiteEye) -> int:
        return min((counts[name] for name in eye.report.mentioned), default=len(eyes))

    return sorted((eye for eye in eyes if not eye.labels), key=rarity)
