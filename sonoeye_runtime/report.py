"""An assessment in words. The SR, the pages, the PDF and the terminal all show these."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime

from sonoeye_runtime.assessment import Assessment, Doubt, EyeAssessment, Finding, Status
from sonoeye_runtime.bundle import Manifest
from sonoeye_runtime.categories import NORMAL, AgeGroup, Eye
from sonoeye_runtime.left_out import Reason
from sonoeye_runtime.wording import Wording

_MOST_LISTED = 12
_REMEDIES = {
    Reason.NOT_SYNTHETIC: "needs_clinical_model",
    Reason.NOT_ACCEPTED: "send_other_format",
    Reason.TOO_LARGE: "send_smaller",
    Reason.DOPPLER: "scan_without_colour",
    **dict.fromkeys(
        (Reason.UNREADABLE, Reason.UNPLACED, Reason.REFUSED, Reason.UNFINISHED, Reason.GONE),
        "send_again",
    ),
}


@dataclass(frozen=True)
class Revision:
    number: int
    time: datetime
    assessment: Assessment


@dataclass(frozen=True)
class Report:
    revision: Revision
    manifest: Manifest
    words: Wording
    replaces: Revision | None = None
    image_numbers: Mapping[str, str] = field(default_factory=dict)
    """By source: what a viewer calls each image."""

    @property
    def assessment(self) -> Assessment:
        return self.revision.assessment

    @property
    def withdrawn(self) -> bool:
        return self.replaces is not None and not self.assessment.images

    @property
    def tone(self) -> int | None:
        """The tier to colour it by; none when an eye in doubt may hold something worse."""
        doubted = any(eye.doubt for eye in self.assessment.most_urgent_first[:1])
        return None if doubted else self.assessment.tier

    @property
    def headline(self) -> str:
        if self.withdrawn:
            return self.words.say("withdrawn")
        exam, eyes = self.assessment, self.assessment.most_urgent_first
        if not eyes:
            return self.verdict(exam)
        # A tier in one eye must not bury something worse that is only possible in the other.
        if eyes[0].doubt and exam.tier:
            worst = next(eye for eye in eyes if eye.tier == exam.tier)
            possible = self.words.say(
                "other_eye",
                eye=self.words.eyes[eyes[0].eye],
                findings=self.listed(eyes[0].possible),
            )
            return self._sentences(possible, self.labelled(self.verdict(exam), self.action(worst)))
        return self.labelled(self.verdict(exam), self.action(eyes[0]))

    @property
    def impression(self) -> list[str]:
        lines = [self._sentences(self.headline.rstrip(".。"))]
        lines += [self.summary(eye) for eye in self.assessment.most_urgent_first]
        return lines + self.absent_eyes + self.history

    @property
    def absent_eyes(self) -> list[str]:
        seen = {eye.eye for eye in self.assessment.eyes}
        absent = self.words.say("not_identified" if Eye.UNKNOWN in seen else "not_examined")
        return [
            self._sentences(self.labelled(self.words.eyes[eye], absent))
            for eye in (Eye.RIGHT, Eye.LEFT)
            if seen and eye not in seen
        ]

    @property
    def history(self) -> list[str]:
        if not (earlier := self.replaces):
            return []
        result, time = self.verdict(earlier.assessment), _moment(earlier.time)
        lines = [self.words.say("replaces", revision=earlier.number, time=time, result=result)]
        if gone := self.assessment.gone:
            lines.append(self.words.say("rests_on", count=gone))
        return [self._sentences(line) for line in lines]

    @property
    def recommendation(self) -> list[str]:
        return [
            self.labelled(self.words.eyes[eye.eye], " ".join(self.advice(eye)))
            for eye in self.assessment.most_urgent_first
        ]

    @property
    def stamp(self) -> str:
        number, time, exam = self.revision.number, self.revision.time, self.assessment
        stamp = self.words.say("stamp", revision=number, time=_moment(time), images=exam.images)
        return self._joined([stamp, self.words.say("frames", count=exam.frames)])

    @property
    def footer(self) -> dict[str, str]:
        """What the result rests on, by heading."""
        words, manifest, age = self.words, self.manifest, self.assessment.age_group
        model = words.say(
            "model_text",
            name=manifest.name,
            version=manifest.version,
            kind=words.say(f"{manifest.kind}_kind"),
            eyes=manifest.validation.eyes,
        )
        entries = {
            "age_group": words.say("age_unknown") if age is AgeGroup.UNKNOWN else age.value,
            "left_out": "; ".join(self._left_out()),
            "not_looked_for": self._joined(map(words.name, manifest.cannot_rule_out)),
            "model": model,
        }
        return {heading: text for heading, text in entries.items() if text}

    def verdict(self, result: Assessment | EyeAssessment) -> str:
        if result.tier is None:
            return self.words.statuses[result.status]
        name = self.words.tiers[str(result.tier)]["name"]
        return self.words.say("tier", tier=result.tier, name=name)

    def action(self, eye: EyeAssessment) -> str:
        """What the exam calls for, when this eye is its worst."""
        if eye.status is Status.NOT_ASSESSED:
            return self._remedy(eye)
        if eye.tier is None:
            return self.words.say("review")
        sentences = [self.words.tiers[str(eye.tier)]["urgency"]]
        if any(either.same_day for either in self.assessment.eyes):
            sentences.append(self.words.say("same_day"))
        return self._joined(sentences)

    def reason(self, eye: EyeAssessment) -> str | None:
        if not eye.doubt:
            return None
        text = self.words.doubts[eye.doubt].format(count=len(self.manifest.rules_out))
        if eye.doubt is Doubt.CANNOT_RULE_OUT and self.manifest.rules_out:
            return self.labelled(text, self._joined(map(self.words.name, self.manifest.rules_out)))
        if eye.doubt in (Doubt.NO_USABLE_IMAGE, Doubt.IMAGE_LEFT_OUT):
            return self._because(text, self._reasons(eye))
        return text

    def outcome(self, eye: EyeAssessment) -> list[str]:
        # A tier is given in spite of an unseen image, but the true one may be higher.
        unseen = [reason for reason in self._reasons(eye) if eye.tier and reason.leaves_doubt]
        caveat = self._because(self.words.doubts[Doubt.IMAGE_LEFT_OUT], unseen) if unseen else ""
        lines = (
            _capitalised(self.reason(eye) or ""),
            self.listed(eye.findings) or (self.words.name(NORMAL) if eye.tier else ""),
            self.words.say("possible", findings=self.listed(eye.possible)) if eye.possible else "",
            _capitalised(caveat),
        )
        return [line for line in lines if line]

    def summary(self, eye: EyeAssessment) -> str:
        title = self.labelled(self.words.eyes[eye.eye], self.verdict(eye))
        return self._sentences(title, *self.outcome(eye))

    def screening(self, eye: EyeAssessment) -> str:
        phrase = "screens_abnormal" if eye.screens_abnormal else "screens_normal"
        threshold = self.manifest.thresholds.screening
        return self.words.say(phrase, score=f"{eye.abnormality:.3f}", threshold=f"{threshold:.3f}")

    def basis(self, eye: EyeAssessment) -> list[str]:
        """How much of the eye was judged, where its side came from, and where each finding is."""
        if not eye.images:
            return []
        words, frames = self.words, max(eye.frames, eye.images)
        lines = [words.say("basis", views=eye.images, frames=frames)]
        if eye.eye is not Eye.UNKNOWN:
            some = "side_from_screen" if eye.from_screen == eye.images else "side_from_both"
            lines.append(words.say(some if eye.from_screen else "side_from_header"))
        lines += [
            self.labelled(words.name(cited.finding), self.place(cited.source, cited.frame))
            for cited in eye.citations
        ]
        return [self._sentences(line) for line in lines]

    def place(self, source: str, frame: int) -> str:
        return self.words.say("source", number=self.image_numbers.get(source) or "?", frame=frame)

    def descriptions(self, eye: EyeAssessment) -> list[str]:
        lines = [self._described(name) for name in _reported(eye)]
        if eye.subtype:
            suggestion = self.words.say("subtype", subtype=self.listed([eye.subtype]))
            entry = self.words.findings[eye.subtype.id]
            lines.append(f"{self._sentences(suggestion)} {entry['description']}")
        return lines

    def advice(self, eye: EyeAssessment) -> list[str]:
        names = _reported(eye)
        lines = [] if eye.tier else [self._sentences(_capitalised(self.action(eye)))]
        lines += [self.words.findings[name]["recommendation"] for name in names]
        combinations = self.words.combinations.items()
        lines += [text for key, text in combinations if set(key.split("+")) <= set(names)]
        if eye.subtype:
            lines.append(self.words.findings[eye.subtype.id]["recommendation"])
        return lines

    def listed(self, findings: Iterable[Finding]) -> str:
        return self._joined(
            self.words.say("finding", name=self.words.name(f.id), percent=f"{percent(f)}%")
            for f in findings
        )

    def caption(self, eye: Eye, finding: Finding, *, possible: bool) -> str:
        text = self.listed([finding])
        text = self.words.say("possible", findings=text) if possible else text
        return self.labelled(self.words.eyes[eye], text)

    def labelled(self, label: str, text: str) -> str:
        return self.words.say("labelled", label=label, text=text)

    def _remedy(self, eye: EyeAssessment) -> str:
        """Scanning again mends only a picture that holds nothing."""
        unseen = [reason for reason in self._reasons(eye) if reason.leaves_doubt]
        remedies = [_REMEDIES[reason] for reason in unseen if reason in _REMEDIES]
        phrases = dict.fromkeys(["review", *remedies]) if unseen else ["scan_again"]
        return self._joined(map(self.words.say, phrases))

    def _reasons(self, eye: EyeAssessment) -> list[Reason]:
        own = (image.reason for image in self.assessment.left_out if image.eye is eye.eye)
        return list(dict.fromkeys(own))

    def _because(self, text: str, reasons: list[Reason]) -> str:
        return f"{text} ({self._joined(self.words.left_out[reason] for reason in reasons)})"

    def _described(self, name: str) -> str:
        return self.labelled(self.words.name(name), self.words.findings[name]["description"])

    def _left_out(self) -> Iterator[str]:
        images = self.assessment.left_out
        for image in images[:_MOST_LISTED]:
            number = self.image_numbers.get(image.source) or "?"
            eye, reason = self.words.eyes[image.eye], self.words.left_out[image.reason]
            yield self.words.say("left_out_image", number=number, eye=eye, reason=reason)
        for kind, count in Counter(image.reason for image in images[_MOST_LISTED:]).items():
            yield f"+{count} {self.words.left_out[kind]}"

    def _joined(self, parts: Iterable[str]) -> str:
        return self.words.say("separator").join(parts)

    def _sentences(self, *texts: str) -> str:
        return "".join(self.words.say("sentence", text=text) for text in texts if text).strip()


def percent(finding: Finding) -> int:
    """Never 0 or 100: no model is certain."""
    return min(99, max(1, round(100 * finding.probability)))


def _reported(eye: EyeAssessment) -> list[str]:
    return [finding.id for finding in eye.findings] or ([NORMAL] if eye.tier else [])


def _capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def _moment(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M:%S}"
