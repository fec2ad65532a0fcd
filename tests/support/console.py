"""The console's routes in this process, over a bench's store."""

import re
from types import SimpleNamespace

from fastapi.testclient import TestClient

from edge.console.server import build_app
from edge.service.metrics import Metrics
from edge.store.users import Role, Users

PASSWORD = "correct horse battery"


def console_of(bench, **settings):
    """An app whose node is the bench."""
    console = bench.settings.console.model_copy(update=settings)
    node = SimpleNamespace(
        settings=bench.settings.model_copy(update={"console": console}),
        db=bench.db,
        assessor=bench.assessor,
        metrics=Metrics(),
        wake=lambda: None,
        health=dict,
        retry_deliveries=lambda actor: None,
    )
    return build_app(node)


class Browser(TestClient):
    def __init__(self, app):
        super().__init__(app, "http://127.0.0.1", follow_redirects=False)

    def submit(self, address, page="/sign-in", **fields):
        text = self.get(page, follow_redirects=True).text
        token = re.search(r'name="token" value="(.*?)"', text)[1]
        return self.post(address, data={"token": token, **fields})


def signed_in(bench, app, role, name=None):
    Users(bench.db).add(name or role, Role(role), PASSWORD, "test")
    browser = Browser(app)
    assert browser.submit("/sign-in", name=name or role, password=PASSWORD).status_code == 303
    return browser
