import csv
import json

from sonoeye_training.simulator.folder import simulate
from tests.support.tools import sonoeye


def test_the_demonstration_bundle_on_unseen_patients(tmp_path):
    sum(simulate(data := tmp_path / "data", 100, seed=31))
    labels = data / "labels.csv"
    labels.write_text(labels.read_text("utf-8").replace(",SIM31-00001,", ",=1+1,"), "utf-8")
    sonoeye("evaluate", data, "--out", out := tmp_path / "out")

    figures = json.loads((out / "evaluation.json").read_bytes())
    eyes, images = figures["per_eye"], figures["per_image"]
    assert eyes["kappa"]["low"] <= eyes["kappa"]["value"] <= eyes["kappa"]["high"]
    assert eyes["kappa"]["value"] >= 0.85
    assert eyes["without_a_tier"]["value"] <= 0.1
    assert images["top_3"]["value"] >= 0.947
    assert images["heatmap_on_lesion"]["value"] >= 0.85
    assert images["left_out"]["value"] < 0.01
    assert figures["paper_cascade_per_patient"]["kappa"]["n"] == 100

    rows = list(csv.DictReader((out / "eyes.csv").read_text("utf-8-sig").splitlines()))
    assert (len(rows), rows[0]["patient_id"]) == (sum(map(sum, eyes["confusion"])), "'=1+1")
    page = (out / "evaluation.html").read_text("utf-8")
    assert page.count('src="data:image/png') == page.count("src=") == 4
    assert "say nothing about real patients" in page
