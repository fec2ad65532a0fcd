"""The console's routes."""

import re
import secrets
import shutil
from pathlib import Path
from typing import Annotated
from urllib.parse import parse_qs

from fastapi import APIRouter, Depends, FastAPI, HTTPException, Query, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse, RedirectResponse
from fastapi.staticfiles import StaticFiles
from jinja2 import Environment, PackageLoader, StrictUndefined
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from edge.console.guard import REFRESH, VISITOR, Guard
from edge.console.monitoring import Gauges
from edge.console.thumbnails import best_frame, has_picture, last_shown, thumbnails
from edge.service.node import Node
from edge.store import figures, overview
from edge.store.actions import Actions
from edge.store.database import Store
from edge.store.groups import Group, Kind
from edge.store.users import Users
from sonoeye_runtime.categories import FINDINGS, Eye
from sonoeye_runtime.errors import SonoEyeError, WrongCallError
from sonoeye_runtime.left_out import LeftOutError

_PAGE, _DAY = 50, 86400

router = APIRouter()


class Site:
    def __init__(self, node: Node) -> None:
        self.node = node
        # Its own connection, so that no page makes a scanner wait.
        self.db, self.words = (
            Store(node.settings.data_dir, node.db.now),
            node.settings.reports.words(),
        )
        self.users = Users(self.db)
        self.guard = Guard(node.settings.console, self.users)
        self.exams = overview.Exams(self.db, self.words, node.settings.destinations)
        self._templates = Environment(
            loader=PackageLoader("edge.console"), autoescape=True, undefined=StrictUndefined
        )
        self._templates.filters["moment"] = overview.moment

    def page(self, name: str, status: int = 200, /, **values: object) -> HTMLResponse:
        serving, visitor = self.node.assessor.serving, VISITOR.get()
        shared = {
            "words": self.words,
            "token": visitor.form_token,
            "visitor": visitor,
            "serving": serving,
        }
        return HTMLResponse(
            self._templates.get_template(f"{name}.html").render(shared | values), status
        )


def base_app(node: Node) -> FastAPI:
    app = FastAPI(openapi_url=None)
    app.state.site = site = Site(node)
    app.middleware("http")(site.guard.__call__)
    app.mount("/static", StaticFiles(directory=Path(__file__).parent / "static"))
    app.include_router(router)
    node.metrics.registry.register(Gauges(node))

    @app.exception_handler(SonoEyeError)
    def explain(_: Request, error: SonoEyeError) -> Response:
        return site.page("refusal", 404 if isinstance(error, WrongCallError) else 409, error=error)

    return app


async def _site(request: Request) -> Site:
    site: Site = request.app.state.site
    return site


async def _form(request: Request) -> dict[str, list[str]]:
    form = parse_qs((await request.body()).decode("latin-1"))
    if not secrets.compare_digest(
        form.get("token", [""])[0].encode(), VISITOR.get().form_token.encode()
    ):
        raise HTTPException(403, "The form is not the console's, or is stale: reload the page.")
    return form


def local(address: str) -> str:
    """Returns the address if it is one of the console's, or else the worklist's."""
    return address if re.fullmatch(r"/(?!/)[\w/?=&%+.~*#-]*", address, re.ASCII) else "/"


Here = Annotated[Site, Depends(_site)]
Form = Annotated[dict[str, list[str]], Depends(_form)]


@router.get("/")
def worklist(
    site: Here,
    q: Annotated[str, Query(max_length=200)] = "",
    page: Annotated[int, Query(ge=1, le=10**6)] = 1,
    show: Kind | None = None,
    of: Annotated[str, Query(max_length=200)] = "",
) -> Response:
    exams = site.exams.page(q, (page - 1) * _PAGE, _PAGE + 1, Group(show, of) if show else None)
    asked = {name: value for name, value in {"q": q, "show": show, "of": of}.items() if value}
    return site.page(
        "worklist", exams=exams[:_PAGE], asked=asked, page=page, more=len(exams) > _PAGE
    )


@router.get("/exams/{id}")
def exam_page(site: Here, request: Request, id: str) -> Response:
    if VISITOR.get().may_read and REFRESH not in request.headers:
        Actions(site.db, request.state.actor).note_opened(id)
    exam, assessed = site.exams.one(id), overview.exam_as_assessed(site.db, id)
    return site.page(
        "exam",
        exam=exam,
        thumbnails=thumbnails(assessed, exam.report),
        last_image=last_shown(assessed),
        reviews={review.eye: review for review in site.exams.reviews(id)},
        revisions=site.exams.revisions(id),
        trail=site.exams.trail(id),
        findings=FINDINGS,
    )


@router.get("/exams/{id}/images/{image}")
def image(
    site: Here, id: str, image: str, pane: int = 1, finding: str = "", heat: bool = False
) -> Response:
    views = [
        (stored.path, view.scores)
        for stored in overview.exam_as_assessed(site.db, id).images
        for view in stored.views
        if stored.path and (view.source, view.scores.pane) == (image, pane)
    ]
    if not views or not has_picture(views[0][1]) or finding not in ("", *FINDINGS):
        raise HTTPException(404)
    path, frame = views[0][0], best_frame(views[0][1], finding)
    try:
        png = site.node.assessor.worker.preview(path, frame, finding if heat else None)
    except LeftOutError:
        raise HTTPException(404) from None
    return Response(png, media_type="image/png")


@router.post("/exams/{id}/review")
def review(site: Here, request: Request, form: Form, id: str) -> Response:
    try:
        eye, side, seen = Eye(form["eye"][0]), Eye(form["side"][0]), int(form["last_image"][0])
    except (KeyError, ValueError):
        raise HTTPException(400) from None
    findings = [name for name in form.get("finding", []) if name in FINDINGS]
    Actions(site.db, request.state.actor).review(id, eye, side, findings, seen)
    return RedirectResponse(f"/exams/{id}#{eye}", 303)


@router.post("/exams/{id}/{action}")
def act(site: Here, request: Request, form: Form, id: str, action: str) -> Response:
    actions = Actions(site.db, request.state.actor)
    match action:
        case "resend":
            actions.resend(id, site.node.settings.destinations)
        case "discard":
            actions.discard(id)
        case "reassess":
            actions.reassess(id)
        case "release":
            if site.exams.one(id).row.hold:  # after a double click, it is released all the same
                actions.release(id)
        case "read":
            actions.mark_read(id, form.get("shown", [""])[0])
        case "unread":
            actions.mark_unread(id)
        case _:
            raise HTTPException(404)
    site.node.wake()
    return RedirectResponse(
        local(form.get("back", ["/"])[0]) if action == "read" else f"/exams/{id}", 303
    )


@router.get("/status")
def status(site: Here) -> Response:
    db, node = site.db, site.node
    recent = (refusal for refusal in node.turned_away if refusal.at > db.now() - _DAY)
    return site.page(
        "status",
        node=node,
        health=node.health(),
        disk=shutil.disk_usage(db.folder),
        count=lambda show, of="": figures.count(db, Group(Kind(show), of)),
        senders=figures.senders_today(db),
        turned_away={refusal.caller: refusal for refusal in recent},
        owed=figures.undelivered(db),
        agreement=figures.agreement(db),
    )


@router.post("/status/retry")
def retry(site: Here, request: Request, _: Form) -> Response:
    site.node.retry_deliveries(request.state.actor)
    return RedirectResponse("/status", 303)


@router.get("/healthz")
def healthz(site: Here) -> Response:
    checks = site.node.health()
    ok = all(check.ok for check in checks.values())
    return JSONResponse(
        {"ok": ok} | {n: vars(check) for n, check in checks.items()}, 200 if ok else 503
    )


@router.get("/metrics")
def metrics(site: Here) -> Response:
    return Response(generate_latest(site.node.metrics.registry), media_type=CONTENT_TYPE_LATEST)
