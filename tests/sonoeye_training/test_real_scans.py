"""The main job on real speckle: train, serve, and read the results in Orthanc.

The scans are of breasts (BUS-UCLM), with any lesion labelled as a tumor. They test the learner and
the node, and say nothing about eyes.
"""

import csv
import json

import cv2
import pytest

from sonoeye_runtime.bundle import open_bundle
from sonoeye_runtime.categories import TUMOR
from tests.support.scans import evidence, exam, said, tier, uids, with_pixels
from tests.support.tools import sonoeye, until
from tests.support.training import ONE_THREAD

pytestmark = pytest.mark.xdist_group("real scans")


@pytest.fixture(scope="module")
def rows(public_data):
    """Every fifth patient, by name, is kept from training."""
    found = list(csv.DictReader((public_data / "lesions/labels.csv").read_text().splitlines()))
    tested = sorted({row["patient_id"] for row in found})[2::5]
    for row in found:
        row["path"] = public_data / "lesions" / row["path"]
        row["split"] = "test" if row["patient_id"] in tested else "train"
    return found


@pytest.fixture(scope="module")
def bundle(rows, tmp_path_factory):
    folder = tmp_path_factory.mktemp("real")
    with (folder / "labels.csv").open("w", newline="") as file:
        table = csv.DictWriter(file, list(rows[0]))
        table.writeheader()
        table.writerows(rows)
    (recipe := folder / "recipe.toml").write_text("augmentations = 2\nsensitivity = 0.93\n")
    frozen = "--freeze", "--backbone", "facebook/dinov2-small", "--recipe", recipe
    done = sonoeye("train", folder, "--out", folder / "bundle", *frozen, env=ONE_THREAD)
    verdict = done.stdout.splitlines()[-1]
    assert "to serve" in verdict
    assert sonoeye("model", "show", folder / "bundle").stdout.splitlines()[-1] == verdict
    return folder / "bundle"


def as_a_scanner_sends(row):
    (image,) = exam(row["patient_id"])
    for keyword in ("SyntheticData", "SequenceOfUltrasoundRegions"):
        image.pop(keyword, None)
    return with_pixels(image, cv2.imread(str(row["path"]), cv2.IMREAD_GRAYSCALE))


def test_held_out_real_scans_get_their_reports_and_heatmaps(rows, bundle, node, orthanc):
    sent = [(row, as_a_scanner_sends(row)) for row in rows if row["split"] == "test"]
    node.configure(orthanc.settings(), model={"path": str(bundle)})
    assert "to serve" in node.command("doctor").stdout
    node.start()
    node.send([image for _, image in sent])
    until(lambda: len(orthanc.http.get("/studies").json()) >= 0.9 * len(sent), 300)
    node.settle(300)

    stored, outcomes = orthanc.objects(), {TUMOR: [], "normal": []}
    for row, image in sent:
        own = [result for result in stored if result.StudyInstanceUID == image.StudyInstanceUID]
        for report in (result for result in own if result.Modality == "SR"):
            assert (report.PatientID, evidence(report)) == (row["patient_id"], uids([image]))
            assert report.get("SyntheticData") != "YES"
            sources = [r.SourceImageSequence[0] for r in own if "SourceImageSequence" in r]
            assert {source.ReferencedSOPInstanceUID for source in sources} <= set(uids([image]))
            status = said(report, "Assessment status")[0]
            assert bool(sources) == (status != "LIMITED")
            outcomes[row["eye_findings"]].append(tier(report) or status)
    lesions, normals = outcomes.values()
    assert set(lesions + normals) == {"EYERADS-4", "INCONCLUSIVE", "LIMITED"}
    # There are 18 lesions, so these bounds are wide. The cross-fitted figures are the finer ones.
    assert lesions.count("LIMITED") <= 3
    assert lesions.count("EYERADS-4") >= 5
    assert normals.count("EYERADS-4") <= 0.1 * len(normals)
    assert normals.count("LIMITED") >= 0.3 * len(normals)
    assert open_bundle(bundle).manifest.validation.auc >= 0.85


def test_real_eyes_are_unfamiliar_to_a_model_of_another_organ(bundle, public_data):
    eyes = [*public_data.glob("ocular/oculo-examples/*"), public_data / "ocular/erdes-example.mp4"]
    lines = sonoeye("analyze", *eyes, "--model", bundle, "--json").stdout.splitlines()
    exams = list(map(json.loads, lines))
    left_out = [image for found in exams for image in found["left_out"]]
    assert {found["status"] for found in exams} == {"not_assessed"}
    assert {image["source"] for image in left_out} == set(map(str, eyes))
    assert all("unfamiliar" in image["reason"] or "unlike" in image["reason"] for image in left_out)
