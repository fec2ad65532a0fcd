"""A bundle on disk: its manifest, its two graphs and its probes."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from sonoeye_runtime.categories import CATEGORIES, FINDINGS, NORMAL, TUMOR_SUBTYPES, AgeGroup
from sonoeye_runtime.errors import SonoEyeError

MANIFEST, PROBES = "manifest.json", "probes.npz"
IMAGE_GRAPH, ATTNMIL_GRAPH = "image.onnx", "attnmil.onnx"
CONTENTS = (IMAGE_GRAPH, ATTNMIL_GRAPH, PROBES)
DEMONSTRATION = Path(__file__).parent / "data/demonstration"
MIN_POSITIVE_EYES = 10
FORMAT = 2
"""Format 1 lacks the fields that have defaults, and its 19 probabilities share one softmax."""


class BundleError(SonoEyeError):
    pass


class _Part(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Preprocessing(_Part):
    method: Literal["grey, cropped, letterboxed"] = "grey, cropped, letterboxed"
    image_size: int = Field(gt=0)


class Thresholds(_Part):
    screening: float = Field(ge=0, le=1)
    """A frame screens abnormal when 1 - P(normal) reaches this."""
    novelty: float
    """Beyond this distance, a frame is unlike the training images."""
    findings: dict[AgeGroup, dict[str, float]]
    """The AttnMIL logit at which each finding is as likely as not."""
    reporting: float = Field(0.5, gt=0, lt=1)
    """A finding is reported from this probability."""


class Validation(_Part):
    """How eyes fared under a model that had not seen their patients."""

    eyes: int
    abnormal_eyes: int
    positive_eyes: dict[str, int]
    sensitivity: float | None = None
    specificity: float | None = None
    auc: float | None = None
    """These three are of screening."""
    found: dict[str, int] = {}
    """Of each finding's eyes, those in which it was reported."""
    called_clear: dict[str, int] = {}
    """Of each finding's eyes, those that were called clear without it."""
    normal_cleared: int | None = None
    inconclusive: int | None = None
    share_held_out: float = Field(1, gt=0, le=1)
    """Of the labelled eyes."""


class Training(_Part):
    stages: list[str]
    patients: int
    images: int
    data_checksum: str
    exams: str = ""
    """Digests, as in trained_on.py."""
    prompts: dict[str, str] = {}
    notes: list[str] = []


class Manifest(_Part):
    format: int = FORMAT
    name: str
    version: str
    kind: Literal["simulated", "clinical"]
    categories: list[str]
    """Those it was trained to find. The graphs always have a column for all 19."""
    tumor_subtypes: list[str]
    preprocessing: Preprocessing
    thresholds: Thresholds
    validation: Validation
    training: Training
    checksums: dict[str, str] = {}

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if unknown := {*self.categories, *self.tumor_subtypes} - {*CATEGORIES, *TUMOR_SUBTYPES}:
            raise ValueError(f"unknown category {unknown.pop()}")
        if self.categories != [name for name in CATEGORIES if name in self.categories]:
            raise ValueError("its categories are in another order than categories.toml's")
        for group in AgeGroup:
            if missing := set(self.findings) - self.thresholds.findings.get(group, {}).keys():
                raise ValueError(f"no threshold for {missing.pop()} at age {group}")
        return self

    @property
    def simulated(self) -> bool:
        return self.kind == "simulated"

    @property
    def findings(self) -> list[str]:
        return [name for name in self.categories if name != NORMAL]

    @property
    def rules_out(self) -> list[str]:
        return [name for name in self.findings if not self.eyes_lacking(name)]

    def eyes_lacking(self, finding: str) -> int:
        """Counts the further held-out eyes, none of them missed, that would rule a finding out."""
        missed = self.validation.called_clear.get(finding, 0)
        eyes_per_miss = 50 if CATEGORIES[finding].tier >= 3 else 10
        needed = max(MIN_POSITIVE_EYES, missed * eyes_per_miss)
        return max(0, needed - self.validation.positive_eyes.get(finding, 0))

    @property
    def cannot_rule_out(self) -> list[str]:
        return [name for name in FINDINGS if name not in self.rules_out]


@dataclass(frozen=True)
class Bundle:
    folder: Path
    manifest: Manifest
    checksum: str
    """Of the manifest, and so of everything."""


def open_bundle(folder: Path | None = None) -> Bundle:
    folder = folder or DEMONSTRATION
    try:
        text = (folder / MANIFEST).read_bytes()
        if (found := json.loads(text)["format"]) not in range(1, FORMAT + 1):
            raise BundleError(f"{folder} has bundle format {found}: upgrade sonoeye-edge")
        manifest = Manifest.model_validate_json(text)
        actual = _checksums(folder)
    except FileNotFoundError as error:
        raise BundleError(f"{folder} is not a bundle: {error.filename} is missing") from None
    except ValidationError as error:
        fault = error.errors()[0]
        where = ".".join(map(str, fault["loc"])) or "as a whole"
        raise BundleError(f"{folder / MANIFEST}: {where}: {fault['msg']}") from None
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise BundleError(f"{folder / MANIFEST} cannot be read: {error}") from None
    for name, checksum in actual.items():
        if manifest.checksums.get(name) != checksum:
            raise BundleError(f"{folder / name} does not match its checksum: copy it again")
    return Bundle(folder, manifest, hashlib.sha256(text).hexdigest())


def seal(folder: Path, manifest: Manifest) -> None:
    """Writes the manifest, once the other files are in place."""
    sealed = manifest.model_copy(update={"checksums": _checksums(folder)})
    (folder / MANIFEST).write_text(sealed.model_dump_json(indent=1) + "\n", "utf-8")


def _checksums(folder: Path) -> dict[str, str]:
    checksums = {}
    for name in CONTENTS:
        with (folder / name).open("rb") as file:
            checksums[name] = hashlib.file_digest(file, "sha256").hexdigest()
    return checksums
