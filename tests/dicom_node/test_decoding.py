import io
import sys
import zlib
from types import SimpleNamespace

import cv2
import imagecodecs
import numpy as np
import pytest
from PIL import Image
from pydicom import dcmread, uid
from pydicom.encaps import encapsulate

from dicom_node import limits
from dicom_node.reading import Reader
from dicom_node.regions import region_item
from sonoeye_runtime.box import Box
from sonoeye_runtime.left_out import LeftOutError
from sonoeye_runtime.preprocessing import grey
from tests.support.scans import DETACHMENT, as_bytes, exam, save, tiers, with_pixels
from tests.support.tools import run, tool


def rgb(pixels):
    return pixels if pixels.ndim == 3 else np.dstack([pixels] * 3)


def gap(one, other):
    return np.abs(rgb(one).astype(int) - rgb(other)).mean()


def read_frames(path):
    frames = list((reader := Reader(path)).frames())
    return SimpleNamespace(
        frames=frames, total_frames=reader.total_frames, damaged=bool(reader.gap)
    )


def read(image, folder):
    return read_frames(save([image], folder)[0])


def encapsulated(image, syntax, fragments, frames=None, **attributes):
    image.file_meta.TransferSyntaxUID, image.PixelData = syntax, encapsulate(fragments)
    image["PixelData"].VR = "OB"
    image.update({"NumberOfFrames": frames or len(fragments), **attributes})
    return image


@pytest.fixture
def still():
    (image,) = exam(right=[DETACHMENT])
    return with_pixels(image, grey(image.pixel_array))


def test_every_scanner_file_decodes_as_dcmtk_renders_it(public_data):
    pictures = list(public_data.glob("scanners/*.png"))
    assert len(pictures) >= 13
    for picture in pictures:
        found = read_frames(picture.with_suffix(".dcm")).frames[0].pixels
        assert gap(found, np.asarray(Image.open(picture).convert("RGB"))) < 1, picture.name


def test_a_long_cine_adds_under_100_mb(public_data):
    script = """if True:
        import pathlib, resource, sys
        from dicom_node.reading import Reader
        def peak():
            return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
        before = peak()
        reader = Reader(pathlib.Path(sys.argv[1]))
        sum(1 for _ in reader.frames())
        print(reader.total_frames, peak() - before)"""
    cine = public_data / "scanners/ybr422_jpeg_cine_ge_voluson.dcm"
    frames, kilobytes = map(int, run(sys.executable, "-c", script, cine).stdout.split())
    assert frames == 87
    assert kilobytes < 100_000


@pytest.mark.parametrize("colour", ["grey", "rgb", "palette"])
@pytest.mark.parametrize(
    "conversion",
    [
        "dcmconv +ti",
        "dcmconv +tb",
        "dcmconv +td",
        "dcmcrle",
        "dcmcjpeg +e1",
        "dcmcjpeg +el",
        "dcmcjpls",
    ],
)
def test_each_lossless_syntax_gives_the_same_pixels_and_tiers(
    pipeline, tmp_path, colour, conversion
):
    images = exam(right=[DETACHMENT], left=[])
    originals = [grey(image.pixel_array) for image in images]
    for image, pixels in zip(images, originals, strict=True):
        with_pixels(image, {"grey": pixels, "rgb": rgb(pixels), "palette": 255 - pixels}[colour])
        if colour == "palette":
            image.PhotometricInterpretation = "PALETTE COLOR"
            table = (np.arange(255, -1, -1, dtype="<u2") << 8).tobytes()
            for name in ("Red", "Green", "Blue"):
                image.add_new(f"{name}PaletteColorLookupTableDescriptor", "US", [256, 0, 16])
                image.add_new(f"{name}PaletteColorLookupTableData", "OW", table)
    program, *options = conversion.split()
    for path, pixels in zip(save(images, tmp_path), originals, strict=True):
        run(tool(program), *options, path, path)
        assert gap(read_frames(path).frames[0].pixels, pixels) == 0
    assert tiers(pipeline, tmp_path) == {"right": 3, "left": 1}


@pytest.mark.parametrize("options", ["+eb", "+ee", "+eb +cr", "+eb +s2"])
def test_lossy_jpeg_gives_the_same_tiers(pipeline, tmp_path, options):
    images = [with_pixels(i, rgb(i.pixel_array)) for i in exam(right=[DETACHMENT], left=[])]
    for path, image in zip(save(images, tmp_path), images, strict=True):
        run(tool("dcmcjpeg"), *options.split(), path, path)
        assert gap(read_frames(path).frames[0].pixels, image.pixel_array) < 2
    assert tiers(pipeline, tmp_path) == {"right": 3, "left": 1}


def test_jpeg_2000_is_read(still, tmp_path):
    pixels = still.pixel_array
    stream = imagecodecs.jpeg2k_encode(pixels, codecformat="J2K", reversible=True)
    assert (
        gap(
            read(encapsulated(still, uid.JPEG2000Lossless, [stream]), tmp_path).frames[0].pixels,
            pixels,
        )
        == 0
    )


@pytest.mark.parametrize(("stored", "label"), [("YCbCr", "RGB"), ("RGB", "YBR_FULL")])
def test_a_wrong_colour_label_does_not_turn_black_green(still, tmp_path, stored, label):
    pixels = rgb(still.pixel_array)
    jpeg = imagecodecs.jpeg8_encode(pixels, 95, outcolorspace=stored)
    bare = jpeg[:2] + jpeg[4 + int.from_bytes(jpeg[4:6]) :]  # without its JFIF or Adobe marker
    image = encapsulated(
        with_pixels(still, pixels), uid.JPEGBaseline8Bit, [bare], PhotometricInterpretation=label
    )
    assert gap(read(image, tmp_path).frames[0].pixels, pixels) < 1


def test_inverted_and_twelve_bit_grey_are_read_as_shown(still, tmp_path):
    pixels = still.pixel_array
    still.set_pixel_data((255 - pixels).astype(np.uint16) << 4, "MONOCHROME1", 12)
    assert gap(read(still, tmp_path).frames[0].pixels, pixels) == 0


def test_eight_bit_values_in_sixteen_bit_palette_entries_are_not_black(still, tmp_path):
    pixels, still.PhotometricInterpretation = still.pixel_array, "PALETTE COLOR"
    for name in ("Red", "Green", "Blue"):
        still.add_new(f"{name}PaletteColorLookupTableDescriptor", "US", [256, 0, 16])
        still.add_new(
            f"{name}PaletteColorLookupTableData", "OW", np.arange(256, dtype="<u2").tobytes()
        )
    assert gap(read(still, tmp_path).frames[0].pixels, pixels) == 0


@pytest.mark.parametrize("stated", [1, 20, 35])
def test_a_clip_gives_each_distinct_frame_that_is_really_there(still, tmp_path, stated):
    clip = with_pixels(still, np.stack([np.roll(still.pixel_array, n // 2, 0) for n in range(20)]))
    clip.NumberOfFrames = stated
    reading = read(clip, tmp_path)
    assert [frame.number for frame in reading.frames] == list(range(1, 20, 2))
    assert not reading.damaged


def test_a_corrupt_frame_costs_only_itself_and_tier_1(pipeline, tmp_path):
    (image,) = exam()
    pixels = grey(image.pixel_array)
    jpeg = imagecodecs.jpeg8_encode(pixels, 95)
    clip = encapsulated(
        with_pixels(image, pixels),
        uid.JPEGBaseline8Bit,
        [jpeg, jpeg[:900], imagecodecs.jpeg8_encode(pixels[::-1].copy(), 95)],
        5,
    )
    assert [frame.number for frame in read(clip, tmp_path).frames] == [1, 3]
    assert tiers(pipeline, tmp_path) == {"right": None}


def written_video(path, codec, pixels, count=12):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*codec), 25, pixels.shape[::-1])
    for _ in range(count):
        writer.write(rgb(pixels))
    writer.release()
    return path


@pytest.mark.parametrize(("name", "codec"), [("a.avi", "MJPG"), ("a.MP4", "mp4v")])
def test_exported_clips_are_read(still, tmp_path, name, codec):
    reading = read_frames(written_video(tmp_path / name, codec, still.pixel_array))
    assert (reading.total_frames, reading.damaged) == (12, False)
    assert gap(reading.frames[-1].pixels, still.pixel_array) < 4


@pytest.mark.parametrize("container", ["mpg", "ts", "m2v"])
def test_mpeg_2_in_dicom_is_read(still, tmp_path, container):
    pixels = still.pixel_array
    stream = written_video(tmp_path / f"a.{container}", "mpg2", pixels).read_bytes()
    reading = read(encapsulated(still, uid.MPEG2MPML, [stream], 12), tmp_path)
    assert (reading.total_frames, reading.damaged) == (12, False)
    assert gap(reading.frames[-1].pixels, pixels) < 4


def test_h264_in_dicom_is_read(still, tmp_path):
    pixels, clip = still.pixel_array, tmp_path / "clip.264"
    (tmp_path / "raw").write_bytes(rgb(pixels).tobytes() * 12)
    source = (
        "--demuxer",
        "raw",
        "--input-csp",
        "rgb",
        "--input-res",
        f"{still.Columns}x{still.Rows}",
    )
    run(tool("x264"), *source, "--crf", 15, "-o", clip, tmp_path / "raw")
    reading = read(encapsulated(still, uid.MPEG4HP41, [clip.read_bytes()], 12), tmp_path)
    assert (reading.total_frames, reading.damaged) == (12, False)
    assert gap(reading.frames[-1].pixels, pixels) < 4


def test_a_playlist_in_disguise_is_not_followed(still, tmp_path):
    clip = written_video(tmp_path / "other.ts", "mpg2", still.pixel_array)
    playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{clip}\n#EXT-X-ENDLIST\n"
    (tmp_path / "a.mp4").write_text(playlist)
    with pytest.raises(LeftOutError, match="cannot be decoded"):
        read_frames(tmp_path / "a.mp4")


@pytest.mark.parametrize("name", ["a.png", "a.BMP", "a.jpeg"])
def test_exported_pictures_are_read_and_cropped(still, tmp_path, name):
    Image.fromarray(still.pixel_array).save(tmp_path / name, quality=95)
    (frame,) = read_frames(tmp_path / name).frames
    assert gap(frame.pixels, still.pixel_array) < 1
    assert frame.crop.top > 34


def test_the_tissue_region_is_found_behind_a_trace_and_clamped(still, tmp_path):
    trace, broken, tissue = (region_item(Box(30, 40, 9000, 590)) for _ in range(3))
    trace.RegionSpatialFormat, trace.RegionLocationMinY0 = 4, 0
    del broken.RegionLocationMaxX1
    still.SequenceOfUltrasoundRegions = [trace, broken, tissue]
    assert read(still, tmp_path).frames[0].crop == Box(30, 40, still.Columns, 590)


@pytest.mark.parametrize("claim", [{"Rows": 60_000, "Columns": 60_000}, {"NumberOfFrames": 10**6}])
def test_a_header_past_a_limit_is_refused(still, tmp_path, claim):
    still.update(claim)
    with pytest.raises(LeftOutError, match="more than") as refusal:
        read(still, tmp_path)
    assert refusal.value.reason == "too_large"


def test_a_frame_past_the_limit_is_not_decoded_whatever_its_header_says(still, tmp_path):
    huge = imagecodecs.jpeg8_encode(np.zeros((5000, 5000), np.uint8))
    with pytest.raises(LeftOutError, match="pixels in a frame"):
        read(encapsulated(still, uid.JPEGBaseline8Bit, [huge]), tmp_path)


def test_a_deflated_object_is_measured_before_it_is_inflated(still, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "OBJECT_BYTES", 2**22)
    still.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    data = as_bytes(still)
    meta = data[: 144 + dcmread(io.BytesIO(data)).file_meta.FileMetaInformationGroupLength]
    with pytest.raises(LeftOutError, match="more than 4 MiB"):
        read(meta + zlib.compress(bytes(2**23), wbits=-15), tmp_path)
