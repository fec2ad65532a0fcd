"""A delivered study, in the real OHIF viewer on Orthanc."""

import json
import os
from pathlib import Path

from playwright.sync_api import expect

from tests.support.scans import DETACHMENT, as_bytes, exam
from tests.support.tools import need


def serve_ohif(page, orthanc):
    """On Orthanc's origin, so that /dicom-web needs no proxy. No other request leaves the page."""
    built = Path(need(os.environ.get("SONOEYE_TEST_OHIF"), "OHIF's dist/ in SONOEYE_TEST_OHIF"))
    source = dict.fromkeys(("qidoRoot", "wadoRoot"), "/dicom-web") | {"imageRendering": "wadors"}
    namespace = "@ohif/extension-default.dataSourcesModule.dicomweb"
    configuration = {
        "extensions": [],
        "modes": [],
        "showStudyList": True,
        "investigationalUseDialog": {"option": "never"},
        "defaultDataSourceName": "orthanc",
        "dataSources": [{"namespace": namespace, "sourceName": "orthanc", "configuration": source}],
    }

    def answer(route):
        path = route.request.url.removeprefix(f"{orthanc.url}/").partition("?")[0]
        if path == route.request.url.partition("?")[0] or "service-worker" in path:
            route.abort()
        elif path.startswith("dicom-web"):
            route.continue_()
        elif path == "app-config.js":
            route.fulfill(body=f"window.config = {json.dumps(configuration)}")
        else:
            route.fulfill(path=built / path if (built / path).is_file() else built / "index.html")

    page.route("**/*", answer)
    page.add_init_script("localStorage.setItem('shownTours', '[\"basicViewerTour\"]')")


def test_a_radiologist_reads_the_tier_the_eye_and_the_finding(node, orthanc, page, tmp_path):
    serve_ohif(page, orthanc)
    images = exam(right=[], left=[DETACHMENT], views=2)
    orthanc.upload(*map(as_bytes, images))
    node.configure(orthanc.settings()).start().send(images)
    node.settle()
    page.goto(f"{orthanc.url}/viewer?StudyInstanceUIDs={images[0].StudyInstanceUID}")
    page.get_by_text("SonoEye report").first.dblclick()
    line = page.get_by_text("Left eye (OS): Eye-RADS 3, high-vision risk. Retinal detachment")
    expect(line).to_be_in_viewport(timeout=120_000)
    expect(page.get_by_text("unverified").first).to_be_visible()
    page.screenshot(path=tmp_path / "ohif.png")
