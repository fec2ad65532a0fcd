from collections import Counter

import numpy as np
from pydicom import dcmread

from sonoeye_runtime.categories import FINDINGS
from sonoeye_training.datasets.layouts import load
from sonoeye_training.simulator.exams import examine, patient_of
from tests.support.scans import as_bytes
from tests.support.tools import sonoeye
from tests.support.validators import dciodvfy_errors


def test_every_category_is_common_enough_and_a_third_of_eyes_are_normal():
    eyes = [eye for number in range(3000) for eye in patient_of(5, number).eyes]
    counts = Counter(name for eye in eyes for name in eye.findings or ["normal"])
    assert min(counts[name] for name in FINDINGS) >= 0.02 * len(eyes)
    assert 0.3 < counts["normal"] / len(eyes) < 0.37
    assert {len(eye.views) for eye in eyes} == set(range(1, 11))
    assert all(
        {n for view in eye.views for n in view.findings} == set(eye.findings) for eye in eyes
    )
    assert any(view.findings != eye.findings for eye in eyes for view in eye.views)


def test_a_seed_gives_the_same_files_and_another_gives_other_patients():
    first, again, other = (next(examine(patient_of(seed, 1))).dataset for seed in (1, 1, 2))
    assert as_bytes(first) == as_bytes(again)
    assert all(first.get(key) != other.get(key) for key in ("PatientID", "StudyInstanceUID"))


def test_simulate_writes_valid_synthetic_files_with_labels_and_masks(tmp_path):
    sonoeye("simulate", tmp_path, "--patients", 5, "--seed", 3)
    samples = load(tmp_path).samples
    assert len(samples) == len(list(tmp_path.rglob("*.dcm")))
    for sample in samples:
        image = dcmread(tmp_path / sample.file)
        assert (image.SyntheticData, image.PatientID, sample.synthetic) == (
            "YES",
            sample.patient,
            True,
        )
        assert dciodvfy_errors(tmp_path / sample.file) == []
        masks = dict(np.load(tmp_path / sample.masks)) if sample.masks else {}
        assert masks.keys() == set(sample.findings) - {"normal"}
        assert all(
            mask.any() and mask.shape == (image.Rows, image.Columns) for mask in masks.values()
        )
    assert sonoeye("simulate", tmp_path, check=False).returncode == 2
