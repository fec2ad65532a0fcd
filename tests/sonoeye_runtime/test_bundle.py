import json
import shutil
from pathlib import Path

import pytest

from sonoeye_runtime.bundle import DEMONSTRATION, BundleError, open_bundle
from tests.support.tools import sonoeye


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
        ({"format": 3}, "format 3: upgrade"),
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


def test_a_bundle_of_format_1_gives_the_results_that_it_gave_then(tmp_path):
    """Release 0.2.0 trained this small bundle on simulated scans, and wrote its results.json."""
    folder = Path(__file__).with_name("bundle-1")
    sonoeye("simulate", tmp_path, "--patients", 8, "--seed", 4)
    lines = sonoeye("analyze", tmp_path, "--model", folder, "--json").stdout.splitlines()
    found = {
        f"{exam['patient_id']} {eye['eye']}": {
            **{key: eye[key] for key in ("status", "eye_rads", "screening_score")},
            **{f["id"]: f["probability"] for f in eye["findings"] + eye["possible_findings"]},
        }
        for exam in map(json.loads, lines)
        for eye in exam["eyes"]
    }
    then = json.loads((folder / "results.json").read_bytes())
    assert found == {eye: pytest.approx(result, abs=2e-3) for eye, result in then.items()}
    assert "Not fit to serve" in sonoeye("model", "show", folder).stdout
