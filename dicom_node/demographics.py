"""The patient's age, and one cleaned copy of what results must repeat from a scanner's header."""

import re
from contextlib import suppress
from datetime import date, time

from pydicom.dataset import Dataset

from dicom_node.attributes import day, items, text

_OLDEST = 120
_FIRST_YEAR = 1993
"""Of DICOM. An earlier study date comes from a clock that was reset."""
_LAST_RESET_YEAR = 2020
"""Other clocks restart in 2000, or in the year of their firmware."""
_PER_YEAR = {"D": 365.25, "W": 365.25 / 7, "M": 12, "Y": 1, "": 1}
_LONGEST = {"StudyID": 16, "AccessionNumber": 16, "StudyDescription": 64}
_OF_THE_REQUEST = {"RequestedProcedureID": 16, "RequestedProcedureDescription": 64}
_SEXES = {"M": "M", "MALE": "M", "F": "F", "FEMALE": "F", "O": "O"}


def read_age(dataset: Dataset) -> float | None:
    """By the dates, unless the scanner's clock was wrong; then by Patient's Age."""
    born, seen = day(dataset, "PatientBirthDate"), day(dataset, "StudyDate")
    stated = _stated_age(dataset)
    if not (born and seen) or seen.year < _FIRST_YEAR:
        return stated
    years = seen.year - born.year - ((seen.month, seen.day) < (born.month, born.day))
    if not 0 <= years <= _OLDEST or born == seen:  # 1900-01-01 and today are placeholders
        return stated
    # A clock that was reset runs on from a year long past, which makes the patient younger.
    if stated is not None and stated > years + 1 and seen.year <= _LAST_RESET_YEAR:
        return stated
    return None if stated is None and _is_reset(seen) else years


def _stated_age(dataset: Dataset) -> float | None:
    stated = re.fullmatch(r"(\d{1,4}) ?([DWMY]?)", text(dataset, "PatientAge").upper())
    # Scanners write 000Y for an age that nobody typed.
    if stated and int(stated[1]) and (age := int(stated[1]) / _PER_YEAR[stated[2]]) <= _OLDEST:
        return age
    return None


def _is_reset(seen: date) -> bool:
    return (seen.month, seen.day) == (1, 1) and seen.year <= _LAST_RESET_YEAR


def read_details(dataset: Dataset) -> dict[str, str]:
    """By keyword, each valid for its VR. What cannot be mended is empty."""
    request = next(iter(items(dataset, "RequestAttributesSequence")), dataset)
    issuer = next(iter(items(dataset, "IssuerOfPatientIDQualifiersSequence")), Dataset())
    dates = {keyword: day(dataset, keyword) for keyword in ("PatientBirthDate", "StudyDate")}
    return {
        **{key: _name(text(dataset, key)) for key in ("PatientName", "ReferringPhysicianName")},
        **{
            key: found.isoformat().replace("-", "") if found else "" for key, found in dates.items()
        },
        "PatientSex": _SEXES.get(text(dataset, "PatientSex").upper(), ""),
        "StudyTime": _time(text(dataset, "StudyTime")),
        **{key: _plain(text(dataset, key))[:most] for key, most in _LONGEST.items()},
        **{key: _plain(text(request, key))[:most] for key, most in _OF_THE_REQUEST.items()},
        **{key: text(issuer, key) for key in ("UniversalEntityID", "UniversalEntityIDType")},
    }


def _plain(value: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f-\x9f\\]", " ", value).strip()


def _name(value: str) -> str:
    groups = _plain(value).split("=")[:3]
    return "=".join("^".join(group.split("^")[:5])[:64] for group in groups)


def _time(value: str) -> str:
    value = value.replace(":", "")
    if re.fullmatch(r"\d\d(\d\d(\d\d(\.\d{1,6})?)?)?", value):
        with suppress(ValueError):
            time.fromisoformat(value)
            return value
    return ""
