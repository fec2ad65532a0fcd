"""Which exams a bundle learnt from, in a form that names nobody.

A patient id is short, and could be guessed from its hash. A study's UID and an export's pseudonym
could not, so only those are hashed: just someone who holds the exam can find it here.
"""

import hashlib
import re
from collections.abc import Iterable

HELD_OUT = 0.2
"""The share of patients that an export keeps from training, unless it is told otherwise."""
_PSEUDONYM = re.compile("s-[0-9a-f]{12}")


def study_pseudonym(exam_id: str) -> str:
    return f"s-{exam_id}"


def is_pseudonym(study: str) -> bool:
    return bool(_PSEUDONYM.fullmatch(study))


def digest(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()[:12]


def digests(keys: Iterable[str]) -> str:
    return " ".join(sorted({digest(key) for key in keys}))
