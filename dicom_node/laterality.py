"""Which eye an image shows. It is read, never guessed."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum

from pydicom.dataset import Dataset

from dicom_node.attributes import items, text
from sonoeye_runtime.annotations import BOTH, Mention, mentions
from sonoeye_runtime.categories import Eye

_LONGEST = 10_240
"""Characters: the most that DICOM allows in any of these attributes."""
_LETTERS = {
    **dict.fromkeys(("R", "RIGHT", "OD"), Eye.RIGHT),
    **dict.fromkeys(("L", "LEFT", "OS"), Eye.LEFT),
    **dict.fromkeys(("B", "BOTH", "OU"), BOTH),
}
_CODES = {
    **dict.fromkeys(("24028007", "G-A100", "18944008", "T-AA010"), Eye.RIGHT),
    **dict.fromkeys(("7771000", "G-A101", "8966001", "T-AA020"), Eye.LEFT),
    **dict.fromkeys(("51440002", "G-A102", "40638003", "T-AA180"), BOTH),
}


class Certainty(StrEnum):
    FIRM = "firm"
    LOOSE = "loose"
    """Only a sentence or the study's description names the eye, or nothing does."""
    CONFLICT = "conflict"


@dataclass(frozen=True)
class StatedEye:
    eye: Eye
    source: str
    """The attributes that gave it."""
    certainty: Certainty


def read_eye(dataset: Dataset) -> StatedEye:
    """Reads the eye from the header.

    Codes and the bare labels of an image or its series outrank the study's description. Any other
    disagreement leaves the eye unknown, except that "OU" allows either.
    """
    own = list(_words(dataset, "ImageComments", "SeriesDescription", "ProtocolName"))
    firm = [*_attributes(dataset), *_codes(dataset)]
    firm += [(source, m.eye) for source, m in own if m.is_label and m.eye is not BOTH]
    claims = firm + [(source, m.eye) for source, m in own if m.eye is not BOTH]
    if not firm and not any(mention.eye is BOTH for _, mention in own):
        study = _words(dataset, "StudyDescription")
        claims += [(source, m.eye) for source, m in study if m.eye is not BOTH]
    eyes = {eye for _, eye in claims}
    sources = ", ".join(dict.fromkeys(source for source, _ in claims))
    if len(eyes) > 1:
        return StatedEye(Eye.UNKNOWN, f"conflict in {sources}", Certainty.CONFLICT)
    eye = next(iter(eyes), Eye.UNKNOWN)
    certainty = Certainty.FIRM if firm and eye is not BOTH else Certainty.LOOSE
    return StatedEye(eye, sources or "not stated", certainty)


def _attributes(dataset: Dataset) -> Iterator[tuple[str, Eye]]:
    stated = [
        (keyword, _LETTERS[letter])
        for keyword in ("ImageLaterality", "Laterality")
        if (letter := text(dataset, keyword).upper()) in _LETTERS
    ]
    # A series of both eyes does not contradict the image that says which.
    return iter(stated[:1] if stated[1:] == [("Laterality", BOTH)] else stated)


def _codes(dataset: Dataset) -> Iterator[tuple[str, Eye]]:
    for anatomy in ("AnatomicRegion", "PrimaryAnatomicStructure"):
        parts, modifier = items(dataset, f"{anatomy}Sequence"), f"{anatomy}ModifierSequence"
        modifiers = [item for owner in (dataset, *parts) for item in items(owner, modifier)]
        for item in (*parts, *modifiers):
            if eye := _CODES.get(text(item, "CodeValue")):
                yield f"{anatomy}Sequence", eye


def _words(dataset: Dataset, *keywords: str) -> Iterator[tuple[str, Mention]]:
    """One mention for each attribute that has any: "OD and OS" is one of both."""
    for keyword in keywords:
        if found := list(mentions(text(dataset, keyword)[:_LONGEST])):
            eye = found[0].eye if len({mention.eye for mention in found}) == 1 else BOTH
            yield keyword, Mention(eye, found[0].is_label)
