"""Files and folders on disk, as a ledger that is resolved just as the node's is."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from dicom_node import limits
from dicom_node.exported import is_export
from dicom_node.header import ExamKey, Header, Kind
from edge.assessment.exam import Exam, ExamImage
from edge.assessment.pipeline import Pipeline
from edge.assessment.resolver import Hold, Image, resolve
from edge.intake.describing import Description, describe
from edge.intake.facts import Arrival, Channel, Decoding, Ledger, Outcome, Route
from sonoeye_runtime.categories import Eye
from sonoeye_runtime.scores import ScoredObject

_NEVER_IMAGES = (
    *(".csv", ".db", ".exe", ".htm", ".html", ".inf", ".ini", ".json", ".log", ".md", ".npz"),
    *(".toml", ".tsv", ".txt", ".xlsx", ".xml"),
)
_BATCH_SIZE = 16


@dataclass(frozen=True)
class FoundExam:
    exam: Exam
    hold: Hold | None = None


def find_exams(pipeline: Pipeline, paths: Iterable[Path]) -> Iterator[FoundExam]:
    """Scores and resolves the exams in these files and folders, one at a time.

    A file that names no exam may belong to any in its folder. If there is none, or the file is an
    exported picture, it is an exam of its own: nothing says whose its neighbours are.
    """
    folders = _Folders(pipeline, list({path.resolve(): path for path in _files(paths)}.values()))
    yield from map(folders.exam, folders.exams)
    for path in folders.loose_files():
        yield FoundExam(_exam_of([scored_file(pipeline, path)]))


def scored_exams(pipeline: Pipeline, paths: Iterable[Path]) -> Iterator[Exam]:
    return (found.exam for found in find_exams(pipeline, paths))


def scored_file(pipeline: Pipeline, path: Path) -> ExamImage:
    """One file's header and scores."""
    return ExamImage(str(path), _describe(path).header, pipeline.score([path])[0], path)


def labelled_exam(pipeline: Pipeline, files: Iterable[tuple[Path, Eye]], age: float | None) -> Exam:
    """Files as one exam, an image for each in turn, with the eyes and the age that are given."""
    paths, eyes = zip(*files, strict=True)
    pipeline = replace(pipeline, reads_screens=False)
    return _exam_of(
        ExamImage(str(path), replace(_describe(path).header, eye=eye, age=age), scored, path)
        for path, eye, scored in zip(paths, eyes, _score(pipeline, paths), strict=True)
    )


def _exam_of(images: Iterable[ExamImage]) -> Exam:
    return Exam(None, tuple(images), datetime.now())


class _Folders:
    """Each folder is a channel, and its files arrived in the order in which they were written."""

    def __init__(self, pipeline: Pipeline, paths: Sequence[Path]) -> None:
        self._pipeline, self._decodings = pipeline, dict[int, Decoding]()
        self._paths = sorted(paths, key=lambda path: path.stat().st_mtime_ns)
        self._loose, self._given = list[Path](), paths
        self._by_exam: dict[ExamKey, list[Arrival]] = defaultdict(list)
        self._by_uid: dict[str, list[Arrival]] = defaultdict(list)
        self._by_study: dict[str, list[Arrival]] = defaultdict(list)
        self._strays: dict[str, list[Arrival]] = defaultdict(list)
        self._keys: dict[Path, ExamKey] = {}
        for id, path in enumerate(self._paths):
            self._add(id, path, _describe(path))

    @property
    def exams(self) -> list[ExamKey]:
        """In the order of their paths."""
        return list(dict.fromkeys(self._keys[path] for path in self._given if path in self._keys))

    def _add(self, id: int, path: Path, found: Description) -> None:
        header, folder = found.header, Channel(str(path.parent), Route.FOLDER, clean=True)
        if header.kind is Kind.OWN_RESULT:
            return
        full = header.exam and len(self._by_exam[header.exam]) >= limits.EXAM_IMAGES
        outcome = Outcome.TOO_LARGE if found.too_large or full else Outcome.RECEIVED
        arrival = Arrival(id, folder, header, outcome, 0, str(path), found.fingerprint)
        if key := header.exam:
            self._keys[path] = key
            self._by_exam[key].append(arrival)
            self._by_study[key.study_uid].append(arrival)
            self._by_uid[header.sop_uid].append(arrival)
        elif is_export(path) or not arrival.is_scan:
            self._loose.append(path)
        else:
            self._strays[folder.id].append(arrival)

    def loose_files(self) -> list[Path]:
        claimed = {arrival.channel.id for own in self._by_exam.values() for arrival in own}
        strays = (s for folder in self._strays.keys() - claimed for s in self._strays[folder])
        return sorted([*self._loose, *(self._paths[stray.id] for stray in strays)])

    def exam(self, key: ExamKey) -> FoundExam:
        """Scores an exam's files, and decodes those of others that bear on it."""
        own, study = self._by_exam[key], self._by_study[key.study_uid]
        strays = [s for folder in {a.channel.id for a in own} for s in self._strays.get(folder, ())]
        uids = {arrival.header.sop_uid for arrival in (*study, *strays)} - {""}
        placed = {a.id: a for a in (*study, *(a for uid in uids for a in self._by_uid[uid]))}
        wanted = [
            id
            for id, arrival in placed.items()
            if arrival.received and (arrival.exam == key or id not in self._decodings)
        ]
        scores = {}
        paths = [self._paths[id] for id in wanted]
        for id, scored in zip(wanted, _score(self._pipeline, paths), strict=True):
            self._decodings[id] = Decoding.of(scored)
            if placed[id].exam == key:
                scores[id] = scored
        decoded = [replace(a, decoding=self._decodings.get(id)) for id, a in placed.items()]
        resolution = resolve(Ledger(sorted([*decoded, *strays], key=lambda a: a.id)), key)

        def look_up(image: Image) -> tuple[ScoredObject, Path]:
            return scores[image.latest.id], self._paths[image.latest.id]

        exam = resolution.as_exam(look_up, datetime.now())
        named = (replace(i, source=str(i.path or self._paths[int(i.source)])) for i in exam.images)
        return FoundExam(replace(exam, images=tuple(named)), resolution.hold)


def _score(pipeline: Pipeline, paths: Sequence[Path]) -> Iterator[ScoredObject]:
    for start in range(0, len(paths), _BATCH_SIZE):
        yield from pipeline.score(paths[start : start + _BATCH_SIZE])


def _describe(path: Path) -> Description:
    """An exported picture, or a file that cannot be opened, has an empty header."""
    try:
        with path.open("rb") as file:
            return Description(Header()) if is_export(path) else describe(file)
    except OSError:
        return Description(Header())


def _files(paths: Iterable[Path]) -> Iterator[Path]:
    for given in paths:
        if not given.is_dir():
            yield given
        for path in sorted(given.rglob("*")):
            hidden = any(part.startswith(".") for part in path.relative_to(given).parts)
            other = path.suffix.lower() in _NEVER_IMAGES or path.name.upper() == "DICOMDIR"
            if path.is_file() and not hidden and not other:
                yield path
