import json
import shutil

import pytest

from sonoeye_runtime.bundle import DEMONSTRATION, BundleError, open_bundle


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(DEMONSTRATION, tmp_path / "bundle")


def test_the_demonstration_bundle_is_small_simulated_and_whole():
    manifest = open_bundle().manifest
    assert sum(file.stat().st_size for file in DEMONSTRATION.iterdir()) <= 10e6
    assert (manifest.kind, manifest.cannot_rule_out) == ("simulated", [])
    assert len(manifest.training.prompts) == 19


def test_a_changed_graph_is_refused(copy):
    with (copy / "attnmil.onnx").open("ab") as file:
        file.write(b"\0")
    with pytest.raises(BundleError, match=r"attnmil\.onnx does not match its checksum"):
        open_bundle(copy)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format": 2}, "format 2: upgrade"),
        ({"categories": ["cataract"]}, "unknown category cataract"),
        ({"thresholds": {"screening": 0.5, "novelty": 1, "findings": {}}}, "no threshold for"),
    ],
)
def test_a_manifest_that_cannot_be_trusted_is_refused(copy, change, cause):
    file = copy / "manifest.json"
    file.write_text(json.dumps(json.loads(file.read_bytes()) | change))
    with pytest.raises(BundleError, match=cause):
        open_bundle(copy)


def test_a_folder_that_is_no_bundle_is_named(tmp_path):
    with pytest.raises(BundleError, match="is not a bundle"):
        open_bundle(tmp_path)
