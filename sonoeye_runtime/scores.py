"""What the image graph made of an object: all that the decision and the heatmaps need."""

import base64
import io
from dataclasses import dataclass, replace
from typing import Annotated, Self

import numpy as np
from pydantic import Field, PlainSerializer, PlainValidator, TypeAdapter

from sonoeye_runtime.arrays import Floats
from sonoeye_runtime.box import Box
from sonoeye_runtime.categories import CATEGORIES, NORMAL, Eye
from sonoeye_runtime.left_out import Reason

COLUMN = {name: index for index, name in enumerate(CATEGORIES)}


def _array_to_text(array: Floats) -> str:
    np.save(file := io.BytesIO(), np.asarray(array, np.float32))
    return base64.b64encode(file.getvalue()).decode()


def _array_from_text(text: str) -> Floats:
    return np.asarray(np.load(io.BytesIO(base64.b64decode(text))))


_Stored = Annotated[Floats, PlainValidator(_array_from_text), PlainSerializer(_array_to_text)]


@dataclass(frozen=True)
class ScoredFrame:
    number: int
    crop: Box
    probabilities: _Stored
    subtypes: _Stored
    class_maps: _Stored
    embedding: Annotated[_Stored | None, Field(exclude=True)] = None
    """Only evaluation uses it, so the store does not keep it."""

    def probability(self, category: str) -> float:
        return float(self.probabilities[COLUMN[category]])

    @property
    def abnormality(self) -> float:
        return 1 - self.probability(NORMAL)


@dataclass(frozen=True)
class Place:
    """Where a view's picture is, whether or not it was judged."""

    number: int
    crop: Box


@dataclass(frozen=True)
class Scores:
    """One view's frames, or why it was left out. A damaged clip has both."""

    frames: tuple[ScoredFrame, ...] = ()
    left_out: Reason | None = None
    detail: str = ""
    pane: int = 1
    """Which of its object's views it is."""
    screen_eye: Eye = Eye.UNKNOWN
    """The side that is written on the screen."""
    judged: int = 0
    """How many distinct frames were judged. `frames` holds only a long clip's key frames."""
    overrules_header: bool = False
    """The screen shows that the header's eye may not be this view's."""
    place: Place | None = None
    last_frame: int = 0
    """The number of its last distinct frame."""
    mm_per_pixel: float | None = None


@dataclass(frozen=True)
class View:
    """One B-scan of one eye, as the decision takes it."""

    source: str
    """Its object's path, or the store's id for it."""
    eye: Eye
    scores: Scores
    from_screen: bool = False
    """The eye was read from the screen, since the header names none."""


@dataclass(frozen=True)
class ScoredObject:
    """What one bundle made of one received object. Stored ones outlive releases, so a field
    that is added here, or to a class above, needs a default."""

    views: tuple[Scores, ...]
    """At least one."""
    digest: str = ""
    """Of all its pictures as decoded, whatever the bundle or lossless syntax. Two objects with
    one digest count as one, so it is empty unless every picture was decoded."""

    @classmethod
    def unseen(cls, reason: Reason, detail: str = "") -> Self:
        return cls((Scores(left_out=reason, detail=detail),))

    def placed(self, source: str, header_eye: Eye) -> tuple[View, ...]:
        """Gives each view its eye: the header's, or else the screen's."""
        eyes = (eye_of(header_eye, view.screen_eye, view.overrules_header) for view in self.views)
        return tuple(
            View(source, eye, view, from_screen=eye not in (header_eye, Eye.UNKNOWN))
            for eye, view in zip(eyes, self.views, strict=True)
        )

    def without_pictures(self) -> Self:
        """Drops the class maps, which show the shape of what was scanned."""
        views = (
            replace(view, frames=tuple(replace(f, class_maps=np.zeros(0)) for f in view.frames))
            for view in self.views
        )
        return replace(self, views=tuple(views))

    def to_bytes(self) -> bytes:
        return _CODEC.dump_json(self)

    @staticmethod
    def from_bytes(data: bytes) -> "ScoredObject":
        return _CODEC.validate_json(data)


def eye_of(header_eye: Eye, screen_eye: Eye, overrules_header: bool) -> Eye:
    """The header's eye, or else the screen's. A conflict between them leaves it unknown."""
    if header_eye is Eye.UNKNOWN:
        return screen_eye
    return Eye.UNKNOWN if overrules_header else header_eye


_CODEC = TypeAdapter(ScoredObject)
