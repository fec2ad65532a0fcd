from collections import Counter

import numpy as np
from pydicom import dcmread

from sonoeye_runtime.categories import FINDINGS, Eye
from sonoeye_training.datasets.layouts import load
from sonoeye_training.simulator.captures import Sitting
from sonoeye_training.simulator.cohort import Plane, View, draw_eye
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


def test_varied_files_are_valid_and_their_labels_agree_with_their_masks(tmp_path):
    sonoeye("simulate", tmp_path, "--patients", 6, "--seed", 3, "--varied")
    kinds = set()
    for sample in load(tmp_path).samples:
        image = dcmread(tmp_path / sample.file)
        assert dciodvfy_errors(tmp_path / sample.file) == []
        frames = (image.NumberOfFrames,) if "NumberOfFrames" in image else ()
        masks = dict(np.load(tmp_path / sample.masks)) if sample.masks else {}
        assert masks.keys() == set(sample.findings) - {"normal"}
        assert all(mask.shape == (*frames, image.Rows, image.Columns) for mask in masks.values())
        kinds.add("clip" if frames else len(image.get("SequenceOfUltrasoundRegions", ())))
    assert kinds >= {"clip", 1, 2}


def test_a_varied_exam_shows_every_finding_of_its_eyes():
    for number in range(1, 6):
        scans = list(examine(patient := patient_of(4, number), varied=True))
        for eye in patient.eyes:
            shown = {name for scan in scans if scan.eye is eye for name in scan.view.findings}
            assert shown == set(eye.findings)


def test_a_sweep_passes_through_a_lesion_and_out_again():
    rng, findings = np.random.default_rng(1), ("intraocular_tumor", "silicone_oil")
    sitting = Sitting.of(draw_eye(Eye.LEFT, findings, 2, rng), "", rng)
    screens = sitting.sweep(View(Plane.AXIAL, findings), 12, lesion_frames=3)
    showing = [n for n, screen in enumerate(screens) if "intraocular_tumor" in screen.masks]
    assert showing == list(range(showing[0], showing[0] + 3))
    assert all(screen.masks["silicone_oil"].any() for screen in screens)
    assert len({screen.pixels.tobytes() for screen in screens}) == 12
