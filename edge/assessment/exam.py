"""An exam, as it goes into the pipeline and as it comes out."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from dicom_node.header import ExamKey, Header, Kind
from dicom_node.results.forms import Form, Reference, Result
from sonoeye_runtime.categories import AgeGroup
from sonoeye_runtime.report import Revision
from sonoeye_runtime.scores import ScoredObject, View


@dataclass(frozen=True)
class ExamImage:
    source: str
    header: Header
    scored: ScoredObject
    path: Path | None = None

    @property
    def views(self) -> tuple[View, ...]:
        return self.scored.placed(self.source, self.header.eye)


@dataclass(frozen=True)
class Exam:
    key: ExamKey | None
    """Without one, there is a result to show but none to file."""
    images: tuple[ExamImage, ...]
    """In order of arrival."""
    time: datetime
    details: Mapping[str, str] = field(default_factory=dict)
    revision_number: int = 1
    replaces: Revision | None = None
    predecessors: Mapping[Form, Reference] = field(default_factory=dict)

    @property
    def age_group(self) -> AgeGroup:
        """By the last scan that states an age, so that a correction wins."""
        ages = (i.header.age for i in reversed(self.images) if i.header.kind is Kind.SCAN)
        return AgeGroup.of(next((age for age in ages if age is not None), None))

    @property
    def views(self) -> list[View]:
        return [view for image in self.images for view in image.views]

    @property
    def headers(self) -> dict[str, Header]:
        return {image.source: image.header for image in self.images}


@dataclass(frozen=True)
class Conclusion:
    revision: Revision
    results: tuple[Result, ...]
