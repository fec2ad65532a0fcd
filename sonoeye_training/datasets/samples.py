"""One labelled image, whatever layout it came in."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache
from pathlib import Path

from sonoeye_runtime.categories import CATEGORIES, NORMAL, UNCATEGORISED, AgeGroup, Eye, by_rank
from sonoeye_runtime.clinic_reports.normalise import normalise
from sonoeye_runtime.clinic_reports.reading import EyeReport, category_titled
from sonoeye_runtime.errors import SonoEyeError

Labels = tuple[str, ...]
"""Category ids by rank. Just `normal` for a normal image or eye; empty when not labelled."""


class DataError(SonoEyeError):
    @classmethod
    def check(cls, faults: Sequence[str]) -> None:
        if faults:
            more = [f"and {len(faults) - 20} more"] if len(faults) > 20 else []
            raise cls("\n".join([*faults[:20], *more]))


@dataclass(frozen=True, slots=True)
class Sample:
    file: str
    """Relative to the data set's folder."""
    patient: str
    study: str = ""
    eye: Eye = Eye.UNKNOWN
    age: float | None = None
    findings: Labels = ()
    eye_findings: Labels = ()
    tumor_subtype: str = ""
    report: str = ""
    split: str = ""
    synthetic: bool = False
    masks: str = ""
    standard_report: EyeReport = field(default_factory=EyeReport)
    """What the report says of this image's eye."""


@dataclass(frozen=True)
class DataSet:
    folder: Path
    samples: list[Sample]
    notes: tuple[str, ...] = ()
    """What a reader of the bundle should know about these labels."""

    def checksum(self) -> str:
        """Recognises the same rows again, wherever their folder has moved."""
        digest = hashlib.sha256()
        for sample in self.samples:
            size = (self.folder / sample.file).stat().st_size
            digest.update(repr((sample.file, sample.patient, size)).encode())
        return digest.hexdigest()

    def exams(self) -> list[list[int]]:
        return self._grouped(lambda sample: (sample.patient, sample.study))

    def eyes(self) -> list[list[int]]:
        return self._grouped(lambda sample: (sample.patient, sample.study, sample.eye))

    def _grouped(self, key: Callable[[Sample], object]) -> list[list[int]]:
        groups = defaultdict(list)
        for index, sample in enumerate(self.samples):
            groups[key(sample)].append(index)
        return list(groups.values())

    def age_group(self, indices: Sequence[int]) -> AgeGroup:
        """By the last image that states an age, as on the node."""
        ages = (self.samples[index].age for index in reversed(indices))
        return AgeGroup.of(next((age for age in ages if age is not None), None))

    def eye_labels(self, indices: Iterable[int]) -> Labels:
        """As stated, or else what its images show, provided that every one is labelled."""
        samples = [self.samples[index] for index in indices]
        if not any(s.eye_findings for s in samples) and not all(s.findings for s in samples):
            return ()
        return ordered(frozenset(n for s in samples for n in s.eye_findings + s.findings))


@cache  # also makes equal labels one object
def ordered(names: frozenset[str]) -> Labels:
    abnormal = (*by_rank(names - {NORMAL}), *(names & {UNCATEGORISED}))
    return abnormal or tuple(names)


@lru_cache(maxsize=1024)
def as_id(name: str) -> str:
    return re.sub(r"[\s-]+", "_", normalise(name).strip().removesuffix("."))


def category_named(name: str) -> str | None:
    """By its id, or by a title such as "Retinal Detachment" or "No Abnormalities"."""
    return as_id(name) if as_id(name) in (*CATEGORIES, UNCATEGORISED) else category_titled(name)
