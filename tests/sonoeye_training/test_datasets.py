import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sonoeye_training.datasets.layouts import load
from sonoeye_training.datasets.samples import DataError, DataSet, Sample
from sonoeye_training.datasets.splits import cross_folds, single_fold, training_eyes
from tests.support.scans import exam
from tests.support.sheets import CLEAN, loaded, touch


def test_a_patient_in_two_splits_is_an_error(tmp_path):
    samples = loaded(tmp_path, CLEAN.replace(",8,", ",007,"))
    with pytest.raises(DataError, match="patient 007 is in two splits: train and val"):
        training_eyes(DataSet(tmp_path, samples))


def test_too_few_patients_are_told_the_remedy(tmp_path):
    dataset = DataSet(tmp_path, loaded(tmp_path, CLEAN))
    with pytest.raises(DataError, match="needs at least 5 labelled patients"):
        cross_folds(dataset, training_eyes(dataset), seed=0)


def test_the_header_gives_the_eye_and_the_age_that_the_labels_do_not(tmp_path):
    right, left = exam(left=[], PatientAge="007Y", PatientBirthDate="")
    for name, image in {"1.dcm": right, "2.dcm": left, "3.dcm": right}.items():
        image.save_as(tmp_path / name, enforce_file_format=True)
    rows = "path,patient_id,eye,age\n1.dcm,P,,\n2.dcm,P,,\n3.dcm,P,left,8\na/1.png,P,,\n"
    assert [(sample.eye, sample.age) for sample in loaded(tmp_path, rows)] == [
        ("right", 7),
        ("left", 7),
        ("left", 8),
        ("unknown", None),
    ]


def test_reports_that_give_no_label_are_counted(tmp_path, capsys):
    rows = "path,report\na/1.png,PVD\na/2.png,Orbit unremarkable\n"
    assert loaded(tmp_path, rows)[1].findings == ()
    assert "label: 1. The first is that of a/2.png" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("reports", "right", "left"),
    [
        (["Right eye: total retinal detachment"] * 3, "retinal_detachment", ""),
        (["OD: tear. OS: normal.", "", ""], "retinal_tear", "normal"),
        (["Retinal tear"] * 3, "", ""),
        (["Retinal tear", "", ""], "retinal_tear", ""),
        (["Normal study"] * 3, "normal", "normal"),
        (["Retinal tear", "Normal study", "Normal study"], "retinal_tear", "normal"),
    ],
)
def test_a_report_labels_only_the_eye_that_it_speaks_of(tmp_path, reports, right, left):
    rows = zip(("a/1.png,P,R", "a/2.png,P,R", "a/4.png,P,L"), reports, strict=True)
    samples = loaded(tmp_path, "path,patient_id,eye,report\n" + "\n".join(map(",".join, rows)))
    dataset = DataSet(tmp_path, samples)
    assert ["".join(dataset.eye_labels(eye)) for eye in dataset.eyes()] == [right, left]
    assert "".join(samples[0].standard_report.findings) == right


@given(st.lists(st.integers(1, 4), min_size=20, max_size=60), st.integers(0, 9))
def test_no_patient_has_two_roles_and_a_rare_finding_reaches_each(counts, seed):
    samples = [
        Sample("f", str(patient), findings=("retinal_tear" if patient < 7 else "normal",))
        for patient, count in enumerate(counts)
        for _ in range(count)
    ]
    fold = single_fold(dataset := DataSet(Path(), samples), training_eyes(dataset), 0.2, seed)
    taught, held_out = (
        {int(samples[n].patient) for eye in eyes for n in eye}
        for eyes in (fold.training, fold.held_out)
    )
    assert sorted([*taught, *held_out]) == list(range(len(counts)))
    assert max(min(taught), min(held_out)) < 7


def test_the_authors_class_folders_are_read_by_their_titles(tmp_path):
    touch(tmp_path, "No Abnormalities/1.jpg", "Retinal Detachment/2.JPG", "Retinoblastoma/3.jpg")
    touch(tmp_path, "Retinal Detachment/Thumbs.db", "Retinal Detachment/._2.JPG")
    assert [(s.findings, s.tumor_subtype) for s in load(tmp_path).samples] == [
        (("normal",), ""),
        (("retinal_detachment",), ""),
        (("intraocular_tumor",), "retinoblastoma"),
    ]
    touch(tmp_path, "Cataract/4.jpg")
    with pytest.raises(DataError, match="no category is called 'Cataract'"):
        load(tmp_path)


@pytest.mark.parametrize(
    "name", ["Non_RD", "non-tumor", "非肿瘤", "RD-", "tumor_0", "RD suspects", "Orbital Tumor"]
)
def test_a_folder_whose_name_says_more_than_a_category_is_refused(tmp_path, name):
    touch(tmp_path, f"{name}/1.jpg")
    with pytest.raises(DataError, match=f"no category is called '{name}'"):
        load(tmp_path)


@pytest.mark.parametrize("name", ["RD", "03_Retinal_Detachment", "Detached retina (RD)", "网脱"])
def test_a_folder_may_be_named_by_a_synonym(tmp_path, name):
    touch(tmp_path, f"{name}/1.jpg")
    assert load(tmp_path).samples[0].findings == ("retinal_detachment",)


def test_the_authors_report_pairs_take_their_labels_from_the_report(tmp_path):
    touch(tmp_path, "b1/p7/20200102/i1/scan.jpg")
    report = {"suojian": "未见占位", "suode": "视网膜脱离"}
    (tmp_path / "b1/p7/20200102/i1/scan.json").write_text(json.dumps(report))
    (sample,) = load(tmp_path).samples
    assert (sample.patient, sample.study, sample.findings) == (
        "p7",
        "20200102",
        ("retinal_detachment",),
    )
