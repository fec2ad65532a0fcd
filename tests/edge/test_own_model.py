"""From a hospital's archive to a model of its own, with no script and no clinician's label."""

from sonoeye_runtime.categories import Eye
from tests.support.journey import archive_to_serving, fill_archive
from tests.support.peers import Orthanc
from tests.support.scans import TUMOR, exam, said
from tests.support.training import recipe_file, tiny_recipe

PATIENTS = 21


def old_exam(number):
    findings = [TUMOR] if number % 4 < 2 else []
    images = exam(f"P{number}", findings, seed=number % 5, AccessionNumber=f"{number:06}")
    return images, {Eye.RIGHT: findings}


def test_the_archive_gains_nothing_until_its_own_model_serves(node, tmp_path):
    with Orthanc(tmp_path / "orthanc") as orthanc:
        fill_archive(orthanc, map(old_exam, range(PATIENTS)), tmp_path / "ris.csv")
        recipe = recipe_file(tmp_path, tiny_recipe(freeze=True))
        journey = archive_to_serving(
            node,
            orthanc,
            tmp_path / "ris.csv",
            export=("--hold-out", 0.35),
            train=("--recipe", recipe),
        )
        assert "Fetched now: 21. Reports: 14." in journey.printed["pull"]
        assert "Matched nothing: 0. Exams with a report from it: 7." in journey.printed["import"]
        assert "Eyes labelled by a clinician: 0. From reports: 21." in journey.printed["export"]
        figures = journey.validation
        assert figures["eyes"] + figures["eyes_left_out"]["trained_on"] == PATIENTS
        tested = (node.folder / "labels/labels.csv").read_text().count(",test,")
        assert figures["eyes"] == tested > 0
        assert figures["models"]["candidate"]["name"] == "clinic-1"
        assert figures["comparison"]["verdict"] == "not yet known"
        assert journey.archived_before_serving == journey.archived

        node.send(exam("NEW", right=[TUMOR]))
        node.settle()
        (report,) = (o for o in orthanc.objects() if (o.PatientID, o.Modality) == ("NEW", "SR"))
        assert said(report, "Model")[0].startswith("clinic-1")
