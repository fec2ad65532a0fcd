"""Codes for machines. Their meanings stay in English, whatever the report's language."""

from highdicom.sr import CodedConcept

from sonoeye_runtime.categories import CATEGORIES, FINDINGS, TUMOR_SUBTYPES, Eye
from sonoeye_runtime.wording import load_wording

PRIVATE_SCHEME = "99SONOEYE"

_ENGLISH = load_wording("en")
_SNOMED_MEANINGS = {"422061002": "Vitreous opacities"}


def dcm(value: str, meaning: str) -> CodedConcept:
    return CodedConcept(value, "DCM", meaning)


def sct(value: str, meaning: str) -> CodedConcept:
    return CodedConcept(value, "SCT", meaning)


def private(value: str, meaning: str) -> CodedConcept:
    return CodedConcept(value, PRIVATE_SCHEME, meaning)


def finding(name: str) -> CodedConcept:
    if name in CATEGORIES and (snomed := CATEGORIES[name].snomed):
        return sct(snomed, _SNOMED_MEANINGS.get(snomed, _ENGLISH.name(name)))
    return private(_short(name), _ENGLISH.name(name))


def probability_of(name: str) -> CodedConcept:
    return private(f"P-{_short(name)}", f"Probability of {_ENGLISH.name(name).lower()}")


def tier(number: int) -> CodedConcept:
    return private(f"EYERADS-{number}", f"Eye-RADS {number}, {_ENGLISH.tiers[str(number)]['name']}")


def _short(name: str) -> str:
    """Within the 16 characters of a code value: F01 to F18, T01 to T06."""
    letter, names = ("F", FINDINGS) if name in FINDINGS else ("T", TUMOR_SUBTYPES)
    return f"{letter}{names.index(name) + 1:02d}"


LATERALITY = {Eye.RIGHT: sct("24028007", "Right"), Eye.LEFT: sct("7771000", "Left")}
ULTRASOUND_REPORT = CodedConcept("25061-3", "LN", "Ultrasound Report")
EYE = sct("81745001", "Eye")
