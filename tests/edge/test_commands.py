import json
import re
import shutil
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image
from pydicom import dcmread

from dicom_node.anonymous import anonymous_scan
from dicom_node.reading import Reader
from dicom_node.results.forms import Form
from edge.assessment.pipeline import Pipeline
from edge.settings import load_settings
from engines.selection import open_engine
from sonoeye_runtime.bundle import DEMONSTRATION, open_bundle
from sonoeye_runtime.errors import WrongCallError
from tests.support.scans import (
    DETACHMENT,
    OIL,
    as_bytes,
    assessments,
    exam,
    save,
    scored_exams,
    tiers,
)
from tests.support.tools import ROOT, free_port, run, sonoeye


def test_demo_prints_results_beside_the_truth_and_ignores_a_real_nodes_settings(tmp_path, pacs):
    real = {"SONOEYE_DESTINATIONS": json.dumps([pacs.settings()])}
    output = sonoeye("demo", "--patients", 2, cwd=tmp_path, env=real).stdout
    assert output.count("truth   Eye-RADS") == output.count("report  Eye-RADS") >= 2
    assert str(tmp_path / "sonoeye-demo") in output
    assert len(list(tmp_path.glob("sonoeye-demo/*/summary.png"))) == 2
    assert pacs.received == []


def test_analyze_prints_a_line_an_exam_and_lists_what_it_left_out(tmp_path):
    right, cut, *left = exam(right=[OIL, DETACHMENT], left=[], views=2)
    paths = save([right, as_bytes(cut)[:-5000], *left, *exam("P2")], tmp_path / "in")
    paths[0].rename(paths[0].with_suffix(""))
    (tmp_path / "in/labels.csv").write_text("path")
    done = sonoeye("analyze", tmp_path / "in", "--json", "--out", tmp_path / "out")
    first, second = map(json.loads, done.stdout.splitlines())
    assert (first["patient_id"], first["study_uid"]) == ("P1", right.StudyInstanceUID)
    assert (first["status"], first["eye_rads"], second["eye_rads"]) == ("assessed", 3, 1)
    assert [finding["id"] for finding in first["eyes"][0]["findings"]] == [OIL, DETACHMENT]
    assert [(out["source"], out["code"]) for out in first["left_out"]] == [
        (str(paths[1]), "unreadable")
    ]
    written = [dcmread(path) for path in (tmp_path / "out").rglob("*-sr.dcm")]
    assert sorted(report.PatientID for report in written) == ["P1", "P2"]


def test_a_damaged_file_withholds_tier_1_from_its_folder_only(pipeline, tmp_path):
    save([*exam("P1"), b"not DICOM at all"], tmp_path / "a")
    save(exam("P2"), tmp_path / "b")
    assert [assessment.tier for assessment in assessments(pipeline, tmp_path)] == [None, 1]


def test_exported_pictures_are_assessed_one_by_one_and_never_filed(pipeline, tmp_path):
    manifest = shutil.copytree(DEMONSTRATION, tmp_path / "model") / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_bytes()) | {"kind": "clinical"}))
    clinical = Pipeline(open_engine(open_bundle(manifest.parent), "cpu"), pipeline.words)
    paths = [tmp_path / "a.png", tmp_path / "b.jpg"]
    for image, path in zip(exam(right=[DETACHMENT], left=[]), paths, strict=True):
        Image.fromarray(image.pixel_array).save(path, quality=92)
    conclusions = [clinical.conclude(scored, Form) for scored in scored_exams(clinical, *paths)]
    assert [(c.revision.assessment.tier, c.results) for c in conclusions] == [(3, ()), (1, ())]


def test_a_simulated_bundle_assesses_only_synthetic_images(pipeline, tmp_path):
    marked, real = exam(right=[], left=[DETACHMENT])
    del real.SyntheticData
    (assessment,) = assessments(pipeline, *save([marked, real], tmp_path))
    assert (assessment.status, assessment.left_out[0].reason) == ("inconclusive", "not_synthetic")


def test_the_demonstration_bundle_assesses_none_of_the_real_files(pipeline, public_data):
    found = assessments(replace(pipeline, reads_screens=False), public_data)
    assert len(found) > 50
    assert {assessment.status for assessment in found} == {"not_assessed"}


def test_marked_as_synthetic_no_other_organ_gets_a_tier(pipeline, public_data, tmp_path):
    images = [dcmread(path) for path in public_data.glob("scanners/*.dcm")]
    for path in public_data.glob("not-eyes/*"):
        images.append(scan := anonymous_scan(Reader(path).screen(1), synthetic=True))
        del scan.SequenceOfUltrasoundRegions
    assert len(images) == 43
    for number, image in enumerate(images):
        image.SyntheticData = "YES"
        image.pop(0xFFFEE000, None)  # a stray item, which pydicom cannot write back
        image.save_as(path := tmp_path / f"{number}.dcm", enforce_file_format=True)
        assert not any(tiers(pipeline, path).values()), image.get("filename", number)


@pytest.mark.parametrize(
    "untidy",
    [
        {"PatientSex": "U", "PatientBirthDate": "1974-01-01", "StudyTime": "14:04:38"},
        {"SpecificCharacterSet": "ISO-IR 100", "SOPClassUID": "1.2.840.10008.5.1.4.1.1.6"},
        {"SpecificCharacterSet": ["", "ISO 2022 IR 87"], "UltrasoundColorDataPresent": 1},
        {"StudyInstanceUID": "1.02." + "3" * 70, "SOPClassUID": "1.2.840.10008.5.1.4.1.1.7"},
        dict.fromkeys(
            ("PatientName", "PatientID", "StudyDate", "AccessionNumber", "InstanceNumber")
        ),
    ],
)
def test_an_untidy_header_gives_the_same_tiers(pipeline, tmp_path, untidy):
    images = exam(right=[DETACHMENT], left=[], **untidy)
    for image in images:
        for keyword in (keyword for keyword, value in untidy.items() if value is None):
            delattr(image, keyword)
    (scored,) = scored_exams(pipeline, *save(images, tmp_path))
    conclusion = pipeline.conclude(scored, Form)
    assert ([eye.tier for eye in conclusion.revision.assessment.eyes], len(conclusion.results)) == (
        [3, 1],
        5,
    )


def test_inspect_shows_how_a_file_is_read(tmp_path):
    (path,) = save([image := exam(SeriesDescription="OD")[0]], tmp_path)
    pictures = "--frame-png", tmp_path / "frame.png", "--input-png", tmp_path / "input.png"
    output = sonoeye("inspect", path, *pictures).stdout
    for text in (
        "Explicit VR Little Endian",
        "right (ImageLaterality, SeriesDescription)",
        "52 years",
    ):
        assert text in output
    assert output.endswith("usable\n")
    assert np.array_equal(Image.open(tmp_path / "frame.png"), image.pixel_array)
    assert Image.open(tmp_path / "input.png").size == (192, 192)


def test_exit_statuses(tmp_path):
    (tmp_path / "wrong.toml").write_text("[listener]\nprot = 1")
    calls = {
        ("analyze", tmp_path / "missing"): 2,
        ("serve", "--config", tmp_path / "wrong.toml"): 2,
        ("model", "show", "--model", tmp_path): 1,
        ("model", "show"): 0,
    }
    for call, status in calls.items():
        done = sonoeye(*call, check=False)
        assert (done.returncode, "Traceback" in done.stderr, bool(done.stdout)) == (
            status,
            False,
            not status,
        )


def test_help_loads_nothing_heavy_and_serving_no_torch():
    loaded = "import sys, {}; print(*sys.modules)"
    assert not {"numpy", "pydantic"} & set(
        run(sys.executable, "-c", loaded.format("edge.cli")).stdout.split()
    )
    everything = (
        "edge.service.daemon, edge.assessment.pipeline, engines.cpu"
        ", sonoeye_training.simulator.folder"
    )
    assert "torch" not in run(sys.executable, "-c", loaded.format(everything)).stdout.split()


def test_doctor_passes_what_init_wrote_and_says_how_to_mend_a_fault(tmp_path, pacs):
    sonoeye("init", config := tmp_path / "etc/sonoeye.toml")
    assert sonoeye("init", config, check=False).returncode == 2
    peers = [pacs.settings(), pacs.settings(name="gone", port=free_port())]
    variables = {
        "SONOEYE_LISTENER__PORT": "0",
        "SONOEYE_CONSOLE__PORT": "0",
        "SONOEYE_STORAGE__LEAST_FREE_MB": "1",
    }
    assert "FAULT" not in sonoeye("doctor", "--config", config, env=variables).stdout
    variables["SONOEYE_DESTINATIONS"] = json.dumps(peers)
    done = sonoeye("doctor", "--config", config, env=variables, check=False)
    assert (done.returncode, (config.parent / "sonoeye-data").is_dir()) == (1, True)
    assert "ok    destination pacs" in done.stdout
    assert "FAULT destination gone: no DICOM answer" in done.stdout


def test_with_no_settings_everything_is_on_loopback():
    settings = load_settings(None)
    assert (settings.listener.host, settings.console.host, settings.model.path) == (
        "127.0.0.1",
        "127.0.0.1",
        None,
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[listener]\nquiet_second = 1", "did you mean listener.quiet_seconds"),
        (
            '[[destinations]]\nname = "a"\nhost = "b"\naetitle = "c"',
            "did you mean destinations.ae_title",
        ),
        ('[listener]\nhost = "0.0.0.0"', "list the scanners"),
        ('[console]\npassword = ""', "users add"),
        ('[[senders]]\nae_title = "A"\nhost = "127.0.0.1"\ncharacter_set = "gb"', "try GBK"),
        ('[[destinations]]\nname = "a"', "either host"),
        ("port 104", "line 1"),
    ],
)
def test_wrong_settings_are_named(tmp_path, text, message):
    (file := tmp_path / "settings.toml").write_text(text)
    with pytest.raises(WrongCallError, match=message):
        load_settings(file)


def test_a_variable_wins_over_the_file_and_a_mistyped_one_is_named(tmp_path, monkeypatch):
    (file := tmp_path / "settings.toml").write_text('[listener]\nport = 1\nae_title = "EYE"')
    monkeypatch.setenv("SONOEYE_LISTENER__PORT", "2")
    assert (load_settings(file).listener.port, load_settings(file).listener.ae_title) == (2, "EYE")
    monkeypatch.setenv("SONOEYE_LISTENER_PORT", "3")
    with pytest.raises(WrongCallError, match="did you mean SONOEYE_LISTENER__PORT"):
        load_settings(file)


def test_analyze_names_a_picture_without_a_patient_by_its_path(tmp_path):
    cv2.imwrite(picture := tmp_path / "scan.png", exam()[0].pixel_array)
    assert str(picture) in sonoeye("analyze", picture).stdout.splitlines()[0]


def test_the_version_is_the_changelogs_newest():
    newest = re.search(r"^## (\d\S+)", (ROOT / "CHANGELOG.md").read_text(), re.MULTILINE)[1]
    assert sonoeye("--version").stdout == f"{newest}\n"
