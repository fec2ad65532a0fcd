"""Gathers the site's labelled eyes, and what each model said of them, to be scored."""

import re
from collections import Counter
from typing import Any

from edge.settings import Settings
from edge.store.database import Store
from edge.store.records import ExamRow
from edge.store.site_labels import pseudonyms, site_eyes
from edge.store.trials import assessments_by
from sonoeye_runtime.bundle import DEMONSTRATION, Bundle, open_bundle
from sonoeye_runtime.figures.validation import CANDIDATE, SERVING, Case, validate
from sonoeye_runtime.trained_on import digest, study_pseudonym

_UNKNOWN = "unknown"


def validation(db: Store, settings: Settings) -> dict[str, Any]:
    """Scores both models on the eyes that both have assessed, of patients that neither has seen."""
    bundles = {SERVING: open_bundle(settings.model.path)}
    if settings.model.candidate:
        bundles[CANDIDATE] = open_bundle(settings.model.candidate)
    said = {role: assessments_by(db, bundle.checksum) for role, bundle in bundles.items()}
    seen, scanners = _patients_trained_on(db, *bundles.values()), _scanners(db)
    cases, left_out = (
        [],
        Counter(trained_on=0, not_yet_assessed=0, unclear_report=0, newer_images=0),
    )
    newest = _newest_scans(db)
    for eye in site_eyes(db, settings.reports.site_phrases()):
        exam = eye.exam
        assessments = {
            role: by_exam[exam.id] for role, by_exam in said.items() if exam.id in by_exam
        }
        results = {role: e for role, a in assessments.items() for e in a.eyes if e.eye is eye.eye}
        if not eye.labels:
            left_out["unclear_report"] += 1
        elif eye.patient in seen:
            left_out["trained_on"] += 1
        elif eye.review and newest.get(exam.id, 0) > eye.review.last_image:
            left_out["newer_images"] += 1
        elif results.keys() != bundles.keys():
            left_out["not_yet_assessed"] += 1
        else:
            where = assessments[SERVING].age_group, scanners.get(exam.id, _UNKNOWN), _month(exam)
            cases.append(
                Case(exam.id, eye.patient, eye.eye, *where, eye.labels, eye.source, results)
            )
    manifests = {role: bundle.manifest for role, bundle in bundles.items()}
    return validate(cases, manifests) | {
        "label_sources": Counter(case.source for case in cases),
        "eyes_left_out": left_out,
        "notes": [
            f"{manifest.name} does not record which exams it learnt from. If any are here, its "
            "figures flatter it."
            for bundle, manifest in zip(bundles.values(), manifests.values(), strict=True)
            if not manifest.training.exams and bundle.folder != DEMONSTRATION
        ],
    }


def _patients_trained_on(db: Store, *bundles: Bundle) -> set[str]:
    learnt = {each for bundle in bundles for each in bundle.manifest.training.exams.split()}
    patients, studies = pseudonyms(db), dict(map(tuple, db.rows("SELECT id, study_uid FROM exams")))
    return {
        patient
        for exam, patient in patients.items()
        if learnt & {digest(study_pseudonym(exam)), digest(studies.get(exam, ""))}
    }


def _newest_scans(db: Store) -> dict[str, int]:
    """Returns the arrival of each exam's last scan, not counting files that came again."""
    query = """SELECT exam_id, max(first) FROM (
                   SELECT exam_id, min(id) AS first FROM arrivals WHERE content IS NOT NULL
                   AND json_extract(header, '$.kind') = 'scan' GROUP BY exam_id, content)
               GROUP BY exam_id"""
    return dict(map(tuple, db.rows(query)))


def _scanners(db: Store) -> dict[str, str]:
    """By what the images say, since a pulled study's sender is the archive."""
    query = """SELECT exam_id, min(json_extract(header, '$.scanner')) FROM arrivals
               WHERE json_extract(header, '$.kind') = 'scan'
               AND json_extract(header, '$.scanner') != '' GROUP BY exam_id"""
    return dict(map(tuple, db.rows(query)))


def _month(exam: ExamRow) -> str:
    day = re.fullmatch(r"(\d{4})(\d\d)\d\d", exam.details.get("StudyDate", ""))
    return f"{day[1]}-{day[2]}" if day else _UNKNOWN
