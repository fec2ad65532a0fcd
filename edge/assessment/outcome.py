"""A report as the command line prints it: JSON, or a few lines."""

from typing import Any

from dicom_node.header import ExamKey
from sonoeye_runtime.assessment import Finding, LeftOut
from sonoeye_runtime.report import Report


def as_json(exam: ExamKey | None, report: Report) -> dict[str, Any]:
    assessment, manifest = report.assessment, report.manifest
    return {
        "patient_id": exam and exam.patient_id,
        "issuer": exam and exam.issuer,
        "study_uid": exam and exam.study_uid,
        "status": assessment.status,
        "eye_rads": assessment.tier,
        "eyes": [
            {
                "eye": eye.eye,
                "status": eye.status,
                "eye_rads": eye.tier,
                "reason": report.reason(eye),
                "findings": [_finding(finding) for finding in eye.findings],
                "possible_findings": [_finding(finding) for finding in eye.possible],
                "tumor_subtype": eye.subtype and _finding(eye.subtype),
                "screening_score": eye.abnormality and round(eye.abnormality, 4),
                "images": eye.images,
            }
            for eye in assessment.eyes
        ],
        "left_out": [
            {"source": image.source, "reason": why(image, report), "code": image.reason}
            for image in assessment.left_out
        ],
        "age_group": assessment.age_group,
        "impression": " ".join(report.impression),
        "not_ruled_out": manifest.cannot_rule_out,
        "model": {"name": manifest.name, "version": manifest.version, "kind": manifest.kind},
    }


def as_lines(report: Report) -> list[str]:
    heading = report.words.headings["left_out"]
    left_out = (f"{image.source}: {why(image, report)}" for image in report.assessment.left_out)
    return [*report.impression, *(report.labelled(heading, line) for line in left_out)]


def why(image: LeftOut, report: Report) -> str:
    return ": ".join(filter(None, (report.words.left_out[image.reason], image.detail)))


def _finding(finding: Finding) -> dict[str, Any]:
    return {"id": finding.id, "probability": round(finding.probability, 4)}
