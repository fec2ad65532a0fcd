"""No damage stops the node, and none turns a worse eye into Eye-RADS 1."""

import io
import tempfile
from functools import cache
from pathlib import Path

import imagecodecs
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom import uid
from pydicom.encaps import encapsulate

from dicom_node.header import read_header
from sonoeye_runtime.preprocessing import grey
from tests.support.bench import Bench
from tests.support.scans import TUMOR, as_bytes, exam, joining, with_pixels

SYNTAXES = ("native", "deflated", "rle", "jpeg")


@cache
def two_views(syntax):
    """One eye, whose tumor shows in the second view only."""
    (clear,) = exam(StudyInstanceUID="1.2.3.4.5", SOPInstanceUID="1.2.1", SeriesInstanceUID="1.3")
    (ill,) = joining(exam(right=[TUMOR], SOPInstanceUID="1.2.2"), clear)
    with_pixels(ill, pixels := grey(ill.pixel_array))
    if syntax == "deflated":
        ill.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    if syntax == "rle":
        ill.compress(uid.RLELossless, generate_instance_uid=False)
    if syntax == "jpeg":
        ill.file_meta.TransferSyntaxUID = uid.JPEGBaseline8Bit
        ill.PixelData = encapsulate([imagecodecs.jpeg8_encode(pixels, 95)])
        ill["PixelData"].VR = "OB"
    return as_bytes(clear), as_bytes(ill)


def header_length(data):
    read_header(file := io.BytesIO(data))
    return min(file.tell() + 24, 1400)


def tier_of_the_exam(pipeline, *objects):
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder), pipeline)
        bench.worker.conclude = lambda scored, _: pipeline.conclude(scored, [])
        bench.reports_after(*objects)
        assert not bench.db.value("SELECT 1 FROM exams WHERE state IN ('collecting', 'set aside')")
        tier = bench.db.value(
            "SELECT tier FROM exams JOIN arrivals ON exam_id = exams.id ORDER BY arrivals.id"
        )
        bench.db.close()
        return tier


def test_undamaged_the_second_view_makes_it_tier_4(pipeline):
    assert [tier_of_the_exam(pipeline, *two_views(syntax)) for syntax in SYNTAXES] == [4] * 4
    assert tier_of_the_exam(pipeline, two_views("native")[0]) == 1


@settings(max_examples=80)
@given(st.sampled_from(SYNTAXES), st.integers(1, 1400) | st.floats(0.01, 1))
def test_a_file_cut_short_never_gives_tier_1(pipeline, syntax, end):
    clear, ill = two_views(syntax)
    end = end if isinstance(end, int) else int(end * len(ill))
    assert tier_of_the_exam(pipeline, clear, ill[:end]) != 1


@settings(max_examples=250)
@given(st.sampled_from(SYNTAXES), st.randoms(use_true_random=False), st.integers(1, 4))
def test_a_damaged_header_never_gives_tier_1_while_it_names_the_same_eye(
    pipeline, syntax, rng, count
):
    clear, ill = two_views(syntax)
    damaged = bytearray(ill)
    for _ in range(count):
        damaged[rng.randrange(128, header_length(ill))] = rng.randrange(256)
    tier = tier_of_the_exam(pipeline, clear, bytes(damaged))
    before, after = (read_header(io.BytesIO(data)) for data in (ill, damaged))
    if after.exam in (None, before.exam) and after.eye in ("unknown", before.eye):
        assert tier != 1
