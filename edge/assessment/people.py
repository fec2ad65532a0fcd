"""Whether the images under one exam key name one person."""

import re
import unicodedata
import zlib
from collections.abc import Mapping

Details = Mapping[str, str]

_NAME_TAG, _BIRTH_TAG = "NameTag", "BirthTag"
_PLACEHOLDER = re.compile(
    r"^[\W0x]*$|^n/?a$|^new|anon|default|emergency|guest|no.?id|none|null|te?mp|unk", re.IGNORECASE
)
"""What scanners and operators put for a patient id that they do not have."""


def are_different(one: Details, other: Details, patient_id: str) -> bool:
    """Compares names, and then birth date and sex. What either leaves out is no difference.

    Under a real patient id and one name, another birth date is a correction.
    """
    tags, other_tags = anonymised(one), anonymised(other)
    if _NAME_TAG in one or _NAME_TAG in other:
        same_name = tags[_NAME_TAG] == other_tags[_NAME_TAG]
        born_apart = _differ(tags, other_tags, _BIRTH_TAG)
    else:
        same_name = any(a <= b or b <= a for a in _names(one) for b in _names(other))
        born_apart = any(_differ(one, other, key) for key in ("PatientBirthDate", "PatientSex"))
    if not (tags[_NAME_TAG] and other_tags[_NAME_TAG]):
        return born_apart
    return not same_name or (born_apart and bool(_PLACEHOLDER.search(patient_id)))


def anonymised(details: Details) -> dict[str, str]:
    """Checksums of name and birth date, too short to say whose they are.

    Retention leaves these, so that a stranger who comes under the same key is still noticed.
    """
    if _NAME_TAG in details:
        return dict(details)
    name = " ".join(sorted(next(iter(_names(details)), ())))
    return {_NAME_TAG: _tag(name, 16), _BIRTH_TAG: _tag(details.get("PatientBirthDate", ""), 8)}


def _tag(text: str, bits: int) -> str:
    return text and f"{zlib.crc32(text.encode()) % 2**bits:x}"


def _differ(one: Details, other: Details, key: str) -> bool:
    return bool(one.get(key) and other.get(key) and one[key] != other[key])


def _names(details: Details) -> list[frozenset[str]]:
    """The words of each way in which the name is written, without case, accents or order."""
    letters = unicodedata.normalize("NFKD", details.get("PatientName", "").casefold())
    plain = "".join(letter for letter in letters if not unicodedata.combining(letter))
    return [words for way in plain.split("=") if (words := frozenset(re.findall(r"\w+", way)))]
