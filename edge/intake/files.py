"""Files and folders on disk, grouped into exams as the listener would group them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from dicom_node.exported import is_export
from dicom_node.header import ExamKey, Header, Kind, read_header
from dicom_node.limits import EXAM_IMAGES
from edge.assessment.exam import Exam, ExamImage
from edge.assessment.pipeline import Pipeline
from sonoeye_runtime.categories import Eye
from sonoeye_runtime.left_out import LeftOutError, Reason
from sonoeye_runtime.scores import ScoredObject

_NEVER_IMAGES = (
    *(".csv", ".db", ".exe", ".htm", ".html", ".inf", ".ini", ".json", ".log", ".md", ".npz"),
    *(".pdf", ".toml", ".tsv", ".txt", ".xlsx", ".xml"),
)
_FILES_AT_ONCE = 16


@dataclass(frozen=True)
class Found:
    path: Path
    header: Header
    left_out: Reason | None = None


def gather(paths: Iterable[Path]) -> Iterator[list[Found]]:
    """A file that names no patient is an exam of its own: nothing says whose its neighbours are."""
    exams: dict[ExamKey, list[Found]] = defaultdict(list)
    unplaced: dict[Path, list[Found]] = defaultdict(list)
    alone = []
    for path in {path.resolve(): path for path in _files(paths)}.values():
        found = look_at(path)
        if found.header.kind is Kind.OWN_RESULT:
            continue
        if key := found.header.exam:
            exams[key].append(found)
        elif is_export(path) or found.header.kind is Kind.OTHER:
            alone.append(found)
        else:
            unplaced[path.parent].append(found)
    claimed = set()
    for exam in exams.values():
        claimed |= (folders := {found.path.parent for found in exam})
        # A file too damaged to place may belong to any exam in its folder.
        strays = [stray.path for folder in sorted(folders) for stray in unplaced[folder]]
        past = [replace(found, left_out=Reason.TOO_LARGE) for found in exam[EXAM_IMAGES:]]
        yield exam[:EXAM_IMAGES] + past + [Found(p, Header(), Reason.UNPLACED) for p in strays]
    alone += [found for folder in sorted(unplaced.keys() - claimed) for found in unplaced[folder]]
    yield from ([found] for found in alone)


def _files(paths: Iterable[Path]) -> Iterator[Path]:
    for given in paths:
        if not given.is_dir():
            yield given
        for path in sorted(given.rglob("*")):
            hidden = any(part.startswith(".") for part in path.relative_to(given).parts)
            other = path.suffix.lower() in _NEVER_IMAGES or path.name.upper() == "DICOMDIR"
            if path.is_file() and not hidden and not other:
                yield path


def look_at(path: Path) -> Found:
    if is_export(path):
        return Found(path, Header())
    try:
        with path.open("rb") as file:
            header = read_header(file)
    except LeftOutError as error:
        return Found(path, Header(), error.reason)
    except OSError:
        return Found(path, Header(), Reason.UNREADABLE)
    return Found(path, header)


def scored_exams(pipeline: Pipeline, paths: Iterable[Path]) -> Iterator[Exam]:
    """The exams in these files and folders."""
    return (scored_exam(pipeline, files) for files in gather(paths))


def scored_file(pipeline: Pipeline, path: Path) -> ExamImage:
    """One file's header and scores."""
    return scored_exam(pipeline, [look_at(path)]).images[0]


def labelled_exam(pipeline: Pipeline, files: Iterable[tuple[Path, Eye]], age: float | None) -> Exam:
    """Files as one exam, an image for each in turn, with the eyes and the age that are given."""
    found = [(look_at(path), eye) for path, eye in files]
    return scored_exam(
        pipeline,
        [replace(f, header=replace(f.header, eye=eye, age=age, sop_uid="")) for f, eye in found],
    )


def scored_exam(pipeline: Pipeline, files: list[Found]) -> Exam:
    paths = [found.path for found in files if not found.left_out]
    batches = (paths[n : n + _FILES_AT_ONCE] for n in range(0, len(paths), _FILES_AT_ONCE))
    scores = (score for batch in batches for score in pipeline.score(batch))
    images: dict[object, ExamImage] = {}
    for found in files:
        header, score = (
            found.header,
            ScoredObject.unseen(found.left_out) if found.left_out else next(scores),
        )
        # A second copy of an image is the same image.
        same = (
            (header.sop_uid, header.eye, score.digest) if header.sop_uid and score.digest else None
        )
        images.setdefault(same or found.path, ExamImage(str(found.path), header, score, found.path))
    placed = [found.header for found in files if found.header.exam]
    placed.sort(key=lambda header: header.kind is Kind.SCAN)
    last = placed[-1] if placed else Header()
    return Exam(last.exam, tuple(images.values()), last.details)
