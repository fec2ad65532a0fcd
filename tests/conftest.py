import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from edge.assessment.pipeline import Pipeline
from engines.selection import open_engine
from sonoeye_runtime.bundle import open_bundle
from sonoeye_runtime.wording import load_wording
from tests.support.node import NodeProcess
from tests.support.peers import Orthanc, ScriptedPacs
from tests.support.tools import need

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def public_data():
    return Path(need(os.environ.get("SONOEYE_TEST_DATA"), "the folder SONOEYE_TEST_DATA")).resolve()


@pytest.fixture(scope="session")
def pipeline():
    return Pipeline(open_engine(open_bundle(), "cpu"), load_wording())


@pytest.fixture
def pacs():
    with ScriptedPacs() as running:
        yield running


@pytest.fixture
def orthanc(tmp_path):
    with Orthanc(tmp_path / "orthanc") as running:
        yield running


@pytest.fixture
def node(tmp_path):
    """Not yet started."""
    with NodeProcess(tmp_path / "node") as process:
        yield process
    print(process.log[-4000:])


@pytest.fixture
def page():
    from tests.support.browser import local_page

    with local_page() as opened:
        yield opened
