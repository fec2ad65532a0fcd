"""The other paths: each compressed syntax and a cine beside pydicom, each form, and `pull`."""

import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from pydicom import dcmread, uid

from benchmarks import rig
from benchmarks.timing import medians
from dicom_node.reading import Reader
from dicom_node.results.forms import Form
from edge.assessment.pipeline import Pipeline
from engines.selection import open_engine
from sonoeye_runtime.bundle import open_bundle
from sonoeye_runtime.wording import load_wording
from tests.support.node import NodeProcess
from tests.support.peers import Orthanc
from tests.support.scans import DETACHMENT, exam, save, scored_exams, with_pixels
from tests.support.tools import run, tool

CONVERSIONS = {
    "uncompressed": "dcmconv +te",
    "deflated": "dcmconv +td",
    "RLE": "dcmcrle",
    "JPEG baseline": "dcmcjpeg +eb",
    "JPEG lossless": "dcmcjpeg +e1",
    "JPEG-LS": "dcmcjpls",
}


def decoding(folder):
    (still,), (cine,) = exam(seed=3), exam(seed=3)
    still, cine = save([still, with_pixels(cine, np.stack([cine.pixel_array] * 90))], folder)
    for name, source, conversion in (
        *((name, still, conversion) for name, conversion in CONVERSIONS.items()),
        ("JPEG cine of 90 frames", cine, CONVERSIONS["JPEG baseline"]),
    ):
        program, *options = conversion.split()
        run(tool(program), *options, source, path := folder / name)
        readers = {"ours": partial(Reader(path).screen, 1)}
        if dcmread(path).file_meta.TransferSyntaxUID != uid.JPEGLosslessSV1:  # it has no decoder
            readers["pydicom"] = lambda path=path: dcmread(path).pixel_array
        print(name, {who: f"{1e3 * s:.1f} ms" for who, s in medians(2, **readers).items()})


def forms(folder):
    pipeline = Pipeline(open_engine(open_bundle(), "cpu"), load_wording())
    (scored,) = scored_exams(
        pipeline, *save(exam(right=[DETACHMENT], left=[], views=3, seed=3), folder)
    )
    seconds = medians(
        2, **{form.value: partial(pipeline.conclude, scored, [form]) for form in Form}
    )
    print({form: f"{1e3 * taken:.0f} ms" for form, taken in seconds.items()})


def pull(folder):
    exams = rig.exams_on_disk(folder, 20, seed=79)
    with Orthanc(folder / "orthanc") as orthanc, NodeProcess(folder / "node") as node:
        orthanc.upload(*(path.read_bytes() for paths in exams for path in paths))
        orthanc.know(node)
        node.configure(orthanc.settings()).start()
        start = time.perf_counter()
        node.command("pull", "--since", "2026-01-01")
        node.settle()
        print(f"pull: {len(exams)} studies reported in {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    for part in (decoding, forms, pull):
        with tempfile.TemporaryDirectory() as scratch:
            part(Path(scratch))
