"""The page that scores the models against the site's labels."""

from importlib.resources import files
from typing import Any

from fastapi import APIRouter, Response
from jinja2 import Environment, PackageLoader, StrictUndefined

from edge.console.pages import Here
from edge.validation import validation

router = APIRouter()


@router.get("/validation")
def validation_page(site: Here) -> Response:
    return site.page("validation", **validation(site.db, site.node.settings))


def standalone_page(figures: dict[str, Any]) -> str:
    """The same page, as one file that needs no node."""
    style = (files("edge.console") / "static/console.css").read_text("utf-8")
    pages = Environment(
        loader=PackageLoader("edge.console"), autoescape=True, undefined=StrictUndefined
    )
    return pages.get_template("validation.html").render(figures, style=style)
