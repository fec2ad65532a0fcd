import ssl

import httpx
import pytest
from playwright.sync_api import expect
from pydantic import SecretStr

from edge.console.pages import local
from edge.store.users import Role, Users
from sonoeye_runtime.errors import WrongCallError
from tests.support.console import PASSWORD, Browser, console_of, signed_in
from tests.support.scans import TUMOR, exam
from tests.support.tools import certificates

TOKEN = "a token for the scraper"


def routes(app, method, bench):
    """Every address of the console, with an exam's own values in it."""
    values = {"id": bench.exam_id(), "image": 1, "eye": "right", "action": "{action}", "number": 1}
    actions = "resend", "reassess", "release", "discard", "read", "unread"
    return {
        path.format_map(values).format(action=action)
        for path, methods in app.openapi()["paths"].items()
        for action in actions
        if method in methods
    } - {"/sign-in", "/sign-out", "/healthz"}


def test_each_role_against_every_page_and_action(bench):
    bench.reports_after(*exam(right=[TUMOR]))
    app = console_of(bench)
    browsers = {role: signed_in(bench, app, role) for role in Role}
    stranger, posts = Browser(app), routes(app, "post", bench)
    assert len(posts) >= 5
    assert {stranger.get(address).status_code for address in routes(app, "get", bench)} == {401}
    assert {stranger.submit(address).status_code for address in posts} == {401}
    refused = {
        role: {address for address in posts if browser.submit(address).status_code == 403}
        for role, browser in browsers.items()
    }
    assert refused[Role.CLINICIAN] == set()
    allowed = {address.rpartition("/")[2] for address in posts - refused[Role.OPERATOR]}
    assert allowed == {"resend", "reassess", "release", "discard", "retry"}
    assert all("Doe Jane" in browser.get("/").text for browser in browsers.values())


def test_a_session_ends_when_idle_and_a_pages_own_refresh_does_not_prolong_it(bench):
    browser = signed_in(bench, console_of(bench, idle_minutes=10), "clinician")
    answers = []
    for background in (False, False, True, True):
        bench.wait(400)
        answers.append(browser.get("/", headers={"X-Refresh": "1"} if background else {}))
    assert [answer.status_code for answer in answers] == [200, 200, 200, 401]


@pytest.mark.parametrize("end", ["sign out", "password", "remove"])
def test_a_copy_of_the_cookie_ends_with_its_session(bench, end):
    app, users = console_of(bench, host="192.0.2.1"), Users(bench.db)
    browser, copy = signed_in(bench, app, "clinician", "Grace"), Browser(app)
    copy.cookies.update(browser.cookies)
    assert copy.get("/").status_code == 200
    {
        "sign out": lambda: browser.submit("/sign-out"),
        "password": lambda: users.change_password("grace", "another long password", "test"),
        "remove": lambda: users.remove("GRACE", "test"),
    }[end]()
    assert copy.get("/").status_code == 401


def test_wrong_passwords_are_recorded_and_then_shut_out(bench):
    Users(bench.db).add("Grace", Role.CLINICIAN, PASSWORD, "test")
    browser = Browser(console_of(bench))
    tries = [("Grace", "wrong")] * 9 + [(PASSWORD, ""), ("Grace", PASSWORD)]
    answers = [browser.submit("/sign-in", name=name, password=guess) for name, guess in tries]
    assert [answer.status_code for answer in answers] == [401] * 10 + [429]
    assert bench.db.value("SELECT count(*) FROM audit WHERE action = 'failed sign-in'") == 10
    assert PASSWORD.encode() not in bench.bytes_on_disk()


def test_a_scrapers_token_opens_only_the_metrics(bench):
    Users(bench.db).add("Grace", Role.CLINICIAN, PASSWORD, "test")
    scraper = Browser(console_of(bench, metrics_token=SecretStr(TOKEN)))
    asked = [("/metrics", TOKEN), ("/metrics", "wrong"), ("/", TOKEN)]
    answers = [scraper.get(path, headers={"Authorization": f"Bearer {t}"}) for path, t in asked]
    assert [answer.status_code for answer in answers] == [200, 401, 401]


@pytest.mark.parametrize(
    "address", ["//a.example", "/\\a.example", "http://a.example", "/\t/a", ""]
)
def test_signing_in_leads_nowhere_else(address):
    assert local(address) == "/"


@pytest.mark.parametrize(
    ("name", "password", "message"),
    [("grace", PASSWORD, "already"), ("Ann", "short", "12 to"), ("A\\B", PASSWORD, "neither")],
)
def test_a_wrong_user_is_refused(bench, name, password, message):
    Users(bench.db).add("Grace", Role.CLINICIAN, PASSWORD, "test")
    with pytest.raises(WrongCallError, match=message):
        Users(bench.db).add(name, Role.OPERATOR, password, "test")


def test_the_node_does_not_start_beyond_loopback_without_a_user(node):
    refusal = node.configure(console={"host": "192.0.2.1"}).command("serve", check=False)
    assert refusal.returncode == 2
    assert "users add" in refusal.stderr


def test_a_user_signs_in_over_https_and_a_new_password_clears_the_page(node, page, tmp_path):
    (tls,) = certificates(tmp_path / "tls", "console")
    node.configure(console={"certificate": tls["certificate"], "key": tls["key"]})
    node.command("users", "add", "Zoë", "--role", "clinician", "--password-stdin", input=PASSWORD)
    node.start().send(exam())
    url, trust = (
        node.url.replace("http", "https"),
        ssl.create_default_context(cafile=tls["authority"]),
    )
    assert httpx.get(f"{url}/healthz", verify=trust, trust_env=False).status_code in (200, 503)

    page = page.context.browser.new_page(ignore_https_errors=True)
    page.goto(url)
    page.get_by_label("Name").fill("zoë")
    page.get_by_label("Password").fill(PASSWORD)
    page.keyboard.press("Enter")
    expect(page.get_by_text("Doe Jane")).to_be_visible(timeout=60_000)
    node.command("users", "passwd", "Zoë", "--password-stdin", input="another long password")
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible(timeout=60_000)
    assert "Doe Jane" not in page.content()
