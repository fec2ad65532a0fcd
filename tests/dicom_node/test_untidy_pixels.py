"""Padding, fragments and stale labels, as converters and old scanners leave them."""

import io
import struct

import imagecodecs
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from pydicom import uid
from pydicom.encaps import itemize_fragment

from dicom_node import limits
from dicom_node.reading import Reader
from sonoeye_runtime.left_out import LeftOutError
from sonoeye_runtime.preprocessing import grey
from tests.support.scans import as_bytes, exam, save, with_pixels
from tests.support.tools import run, tool

PIXELS = np.ascontiguousarray(grey(exam()[0].pixel_array)[100:400:2, 40:520:2])
FRAMES = [np.roll(PIXELS, 9 * number, 0) for number in range(3)]


def lossless(pixels):
    return imagecodecs.jpeg8_encode(np.ascontiguousarray(pixels), lossless=True, bitspersample=8)


def rle(pixels, extra=b""):
    segment = imagecodecs.packbits_encode(pixels.tobytes()) + extra
    return struct.pack("<16I", 1, 64, *[0] * 14) + segment


def native(pixels=PIXELS, **attributes):
    (image,) = exam()
    del image.SequenceOfUltrasoundRegions
    with_pixels(image, pixels).update(attributes)
    return image


def encapsulated(fragments, syntax=uid.JPEGLosslessSV1, table=(b"",), **attributes):
    image = native(**attributes)
    image.file_meta.TransferSyntaxUID = syntax
    items = (*table, *fragments)
    image.PixelData = b"".join(itemize_fragment(item + bytes(len(item) % 2)) for item in items)
    image["PixelData"].VR = "OB"
    return image


def read(image, folder):
    """Each frame's screen, and whether any was lost."""
    reader = Reader(*save([image], folder))
    return [grey(frame.pixels) for frame in reader.frames()], bool(reader.gap)


def is_whole(image, folder, frames=(PIXELS,)):
    screens, damaged = read(image, folder)
    return not damaged and np.array_equal(screens, frames)


def by_dcmtk(image, folder):
    (path,) = save([image], folder)
    run(tool("dcmj2pnm"), "+on", path, folder / "rendered.png")
    return np.asarray(Image.open(folder / "rendered.png"))


NOISE = np.random.default_rng(0).bytes(4096)
AS_DCMTK = {
    "RLE one byte too long": lambda: encapsulated([rle(PIXELS, b"\0\7")], uid.RLELossless),
    "RLE one run too long": lambda: encapsulated([rle(PIXELS, b"\x81\0")], uid.RLELossless),
    "RLE in two fragments": lambda: encapsulated(
        [rle(PIXELS)[: 999 + 1], rle(PIXELS)[1000:]], uid.RLELossless
    ),
    "zeros after the pixels": lambda: native(PixelData=PIXELS.tobytes() + bytes(6000)),
    "noise after the pixels": lambda: native(PixelData=PIXELS.tobytes() + NOISE),
    "noise after a JPEG": lambda: encapsulated([lossless(PIXELS) + NOISE[:200]]),
    "JPEG with width and height swapped": lambda: encapsulated(
        [lossless(PIXELS.reshape(PIXELS.shape[::-1]))]
    ),
}


@pytest.mark.parametrize("fault", AS_DCMTK)
def test_what_dcmtk_renders_is_read_alike(tmp_path, fault):
    image = AS_DCMTK[fault]()
    assert is_whole(image, tmp_path)
    assert np.corrcoef(by_dcmtk(image, tmp_path).ravel(), PIXELS.ravel())[0, 1] > 0.999


@pytest.mark.parametrize(
    "stale",
    [
        {"Rows": PIXELS.shape[1], "Columns": PIXELS.shape[0]},
        {"Rows": 480, "Columns": 640},
        {"SamplesPerPixel": 3, "PhotometricInterpretation": "YBR_FULL_422"},
        {"BitsAllocated": 16, "BitsStored": 12},
        {"syntax": uid.JPEG2000Lossless},
        {"syntax": uid.RLELossless},
        {"table": ()},
        {"table": (struct.pack("<2I", 77, 9),)},
    ],
    ids=str,
)
def test_a_compressed_frame_outranks_its_labels(tmp_path, stale):
    assert is_whole(encapsulated([lossless(PIXELS)], **stale), tmp_path)


def test_plain_pixels_under_a_compressed_syntax_are_read(tmp_path):
    plain, label = uid.ExplicitVRLittleEndian.encode() + b"\0", uid.RLELossless.encode() + b"\0"
    assert is_whole(as_bytes(native()).replace(plain, label, 1), tmp_path)


@pytest.mark.parametrize("wrong", [{"Columns": 200}, {"Columns": 236}, {"Rows": 100}])
def test_a_wrong_size_is_not_taken_for_padding(tmp_path, wrong):
    with pytest.raises(LeftOutError, match="does not fit"):
        read(native(**wrong), tmp_path)


@settings(max_examples=25)
@given(st.lists(st.floats(0, 1), max_size=6), st.booleans(), st.sampled_from([b"", b"\0\0"]))
def test_frames_are_found_however_they_are_cut_into_fragments(tmp_path, cuts, joined, padding):
    streams = [stream + bytes(len(stream) % 2) + padding for stream in map(lossless, FRAMES)]
    fragments = []
    for stream in [b"".join(streams)] if joined else streams:
        ends = sorted({2 * int(cut * len(stream) / 2) for cut in cuts} | {len(stream)})
        fragments += [stream[start:end] for start, end in zip([0, *ends], ends, strict=False)]
    assert is_whole(encapsulated(fragments, NumberOfFrames=3), tmp_path, FRAMES)


def test_a_clip_that_ends_early_keeps_its_good_frames_and_is_a_gap(tmp_path):
    clips = encapsulated(list(map(lossless, FRAMES)), NumberOfFrames=3), native(np.stack(FRAMES))
    for clip in clips:
        screens, damaged = read(as_bytes(clip)[:-500], tmp_path)
        assert damaged
        assert np.array_equal(screens, FRAMES[:2])
    assert is_whole(as_bytes(clips[0])[:-8], tmp_path, FRAMES)  # only the delimiter is missing


def test_the_digest_is_the_same_in_each_lossless_syntax_and_covers_every_frame(tmp_path):
    def digest(image):
        reader = Reader(*save([image], tmp_path))
        list(reader.frames())
        return reader.digest

    whole = digest(native(np.stack(FRAMES)))
    assert whole == digest(encapsulated(list(map(rle, FRAMES)), uid.RLELossless, NumberOfFrames=3))
    assert whole != digest(native(np.stack([*FRAMES, FRAMES[2] ^ 1])))


def test_near_repeats_are_skipped_but_a_small_new_spot_is_not(tmp_path):
    noisy = (PIXELS + np.random.default_rng(0).integers(-2, 3, PIXELS.shape)).clip(0, 255)
    spotted = PIXELS.copy()
    spotted[75:78, 90:93] += 40
    clip = native(np.stack([PIXELS, noisy.astype(np.uint8), PIXELS, spotted]))
    assert [frame.number for frame in Reader(*save([clip], tmp_path)).frames()] == [1, 4]


def test_frames_past_the_limit_are_a_gap(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "DISTINCT_FRAMES", 2)
    reader = Reader(*save([native(np.stack(FRAMES))], tmp_path))
    assert len(list(reader.frames())) == 2
    assert (reader.gap.reason, reader.digest) == ("too_large", "")


@pytest.mark.parametrize("mode", ["L", "RGB", "I;16", "F"])
def test_every_page_of_a_tiff_is_read(tmp_path, mode):
    first, *others = (Image.fromarray(frame).convert(mode) for frame in FRAMES)
    first.save(file := io.BytesIO(), "TIFF", save_all=True, append_images=others)
    (path := tmp_path / "a.TIF").write_bytes(file.getvalue())
    screens = [grey(frame.pixels) for frame in Reader(path).frames()]
    assert np.abs(np.subtract(screens, FRAMES, dtype=int)).max() <= 1
