"""Writes the data folder in format-N.tar.xz, with the code of the release that had that format.

Run it in a checkout of 62d4a1b (format 1) or 662ff0e (format 2), with that checkout on PYTHONPATH:

    python write_folder.py format-N.tar.xz
"""

import sys
import tarfile
import tempfile
from contextlib import suppress
from pathlib import Path
from unittest import mock

import imagecodecs
from edge.pipeline import Pipeline
from pydicom import uid
from pydicom.encaps import encapsulate

from edge.store.retention import sweep
from engines.selection import open_engine
from sonoeye_runtime.bundle import open_bundle
from sonoeye_runtime.categories import Eye
from sonoeye_runtime.preprocessing import grey
from sonoeye_runtime.wording import load_wording
from tests.support.bench import Bench
from tests.support.scans import TUMOR, as_bytes, exam, joining, with_pixels


def small(patient, **options):
    images = exam(patient, **options)
    for image in images:
        with_pixels(image, pixels := grey(image.pixel_array))
        image.file_meta.TransferSyntaxUID = uid.JPEGBaseline8Bit
        image.PixelData = encapsulate([imagecodecs.jpeg8_encode(pixels, 85)])
        image["PixelData"].VR = "OB"
    return images


with tempfile.TemporaryDirectory() as folder:
    bench = Bench(Path(folder), Pipeline(open_engine(open_bundle(), "cpu"), load_wording()))
    bench.reports_after(*small("PURGED"))
    sweep(bench.db, keep_days=0)
    bench.reports_after(*small("NORMAL"))
    bench.reports_after(*(first := small("REVISED")))
    bench.reports_after(*joining(small("", right=[TUMOR]), first[0]))
    bench.actions.review(bench.exam_id("REVISED"), Eye.RIGHT, Eye.RIGHT, [TUMOR], 4)
    stray = as_bytes(*small("STRAY"))
    bench.reports_after(*small("DOUBTED"), stray[: stray.index(b"Doe^")])
    stored, refused = small("REFUSED", views=2)
    with mock.patch.object(type(bench.intake), "has_room", False), suppress(Exception):
        bench.receive(refused)
    bench.reports_after(stored)
    (held,) = small("HELD")
    bench.reports_after(held, *small("RELEASED", StudyInstanceUID=held.StudyInstanceUID))
    bench.actions.release(bench.exam_id("RELEASED"))
    bench.receive(*small("UNSENT"))
    bench.assess()
    bench.receive(*small("OPEN", right=[TUMOR]))
    bench.db.close()
    with tarfile.open(sys.argv[1], "w:xz") as archive:
        for path in Path(folder).iterdir():
            archive.add(path, path.name)
