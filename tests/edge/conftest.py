import pytest

from tests.support.archive import ScriptedArchive
from tests.support.bench import Bench


@pytest.fixture
def bench(tmp_path, pipeline):
    return Bench(tmp_path / "data", pipeline)


@pytest.fixture
def archive():
    with ScriptedArchive() as running:
        yield running
