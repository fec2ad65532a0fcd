"""A report as an HL7 v2.5.1 ORU^R01 message, coded as the SR is."""

import secrets
from collections.abc import Iterator, Mapping
from datetime import datetime

import hl7
from highdicom.sr import CodedConcept

from dicom_node.header import MODEL_NAME, ExamKey
from dicom_node.results import codes
from sonoeye_runtime.assessment import Assessment, EyeAssessment
from sonoeye_runtime.report import Report, percent

Value = str | int | tuple[str, ...]
"""A tuple is a field's components."""
Observation = dict[int, Value]
"""An OBX segment's fields, by number."""

_DELIMITERS = "^~\\&"
_EMPTY = hl7.parse(f"MSH|{_DELIMITERS}|")
_PRELIMINARY = "P"
"""A model's result is never final, however often it is revised."""


def oru_message(report: Report, exam: ExamKey, details: Mapping[str, str]) -> str:
    now, accession = _moment(report.revision.time), details.get("AccessionNumber", "")
    header: Observation = {
        3: MODEL_NAME,
        7: now,
        9: ("ORU", "R01", "ORU_R01"),
        10: secrets.token_hex(10),
        11: "T" if report.manifest.simulated else "P",  # training, or production
        12: "2.5.1",
        18: "UNICODE UTF-8",
    }
    patient: Observation = {
        1: 1,
        3: (exam.patient_id or '""', "", "", exam.issuer),
        5: _name(details.get("PatientName", "")),
        7: details.get("PatientBirthDate", ""),
        8: details.get("PatientSex", ""),
    }
    day = details.get("StudyDate", "")
    order: Observation = {
        1: 1,
        3: accession,
        4: _coded(codes.ULTRASOUND_REPORT),
        7: day and day + details.get("StudyTime", "")[:6],
        18: accession,
        22: now,
        24: "US",
        25: "X" if report.withdrawn else _PRELIMINARY,
    }
    observations = (
        _segment("OBX", {1: number, **fields, 11: _PRELIMINARY})
        for number, fields in enumerate(_observations(report, exam), 1)
    )
    segments = _segment("MSH", header), _segment("PID", patient), _segment("OBR", order)
    return "".join(f"{segment}\r" for segment in (*segments, *observations))


def _observations(report: Report, exam: ExamKey) -> Iterator[Observation]:
    words = report.words
    impression = [
        *([words.say("simulated")] if report.manifest.simulated else []),
        *report.impression,
        words.say("unverified"),
    ]
    texts = (
        (codes.dcm("121073", "Impression"), impression),
        (codes.dcm("121075", "Recommendation"), report.recommendation),
        (codes.private("REVISION", "Revision"), [report.stamp]),
        (codes.private("MODEL", "Model"), [report.footer["model"]]),
        (codes.dcm("121106", "Comment"), [words.say("disclaimer")]),
        (codes.dcm("110180", "Study Instance UID"), [exam.study_uid]),
    )
    for name, lines in texts:
        for number, line in enumerate(lines, 1):
            yield {2: "TX", 3: _coded(name), 4: number, 5: line}
    yield from _verdict(report.assessment)
    for eye in report.assessment.most_urgent_first:
        for number, fields in enumerate(_of_the_eye(eye), 1):
            yield {4: f"{eye.eye}.{number}", **fields}


def _of_the_eye(eye: EyeAssessment) -> Iterator[Observation]:
    if side := codes.LATERALITY.get(eye.eye):
        yield _choice(codes.sct("272741003", "Laterality"), side)
    yield from _verdict(eye)
    for finding in eye.findings:
        yield _choice(codes.private("FINDING", "Finding"), codes.finding(finding.id)) | {8: "A"}
    for finding in eye.findings + eye.possible:
        name = _coded(codes.probability_of(finding.id))
        yield {2: "NM", 3: name, 5: percent(finding), 6: ("%", "percent", "UCUM")}


def _verdict(result: Assessment | EyeAssessment) -> Iterator[Observation]:
    status = codes.private(result.status.upper(), result.status.replace("_", " ").capitalize())
    yield _choice(codes.private("STATUS", "Assessment status"), status)
    if result.tier:
        yield _choice(codes.private("EYERADS", "Eye-RADS"), codes.tier(result.tier))


def _choice(name: CodedConcept, value: CodedConcept) -> Observation:
    return {2: "CE", 3: _coded(name), 5: _coded(value)}


def _coded(code: CodedConcept) -> tuple[str, ...]:
    return code.value, code.meaning, code.scheme_designator


def _name(name: str) -> tuple[str, ...]:
    """The first way in which it is written. DICOM has the prefix before the suffix, HL7 after."""
    parts = next(filter(None, name.split("=")), '""').split("^")
    family, given, middle, prefix, suffix = [*parts, "", "", "", ""][:5]
    return family, given, middle, suffix, prefix


def _moment(time: datetime) -> str:
    return f"{time.astimezone():%Y%m%d%H%M%S%z}"


def _segment(name: str, fields: Mapping[int, Value]) -> str:
    start = [name, _DELIMITERS] if name == "MSH" else [name]
    numbers = range(3 if name == "MSH" else 1, max(fields) + 1)
    return "|".join([*start, *(_field(fields.get(number, "")) for number in numbers)])


def _field(value: Value) -> str:
    components = value if isinstance(value, tuple) else (str(value),)
    return "^".join(map(_escaped, components)).rstrip("^")


def _escaped(text: str) -> str:
    """The library would spell other scripts in hexadecimal, which receivers show as it stands."""
    letters = (letter if letter.isprintable() else " " for letter in text)
    return "".join(_EMPTY.escape(letter) if letter.isascii() else letter for letter in letters)
