"""From scanner to PACS with SwinV2-T, beside the stock stack."""

import statistics
import sys
import tempfile
import time
from pathlib import Path

from pydicom import uid
from pynetdicom import AE, build_context
from transformers import Swinv2ForImageClassification, ViTImageProcessor

from benchmarks import rig
from benchmarks.models import SIZE, random_bundle, swinv2
from tests.support.node import NodeProcess
from tests.support.tools import COMMAND

OBJECTS = 4
"""Of each exam: a summary, a report and two heatmaps."""
BACK_TO_BACK, PACED = 20, 3


def paced(port, paths):
    """DCMTK cannot pause inside an association. Returns when this one ended."""
    context = build_context(uid.UltrasoundImageStorage, uid.ExplicitVRLittleEndian)
    association = AE().associate("127.0.0.1", port, [context], "SONOEYE")
    for index, path in enumerate(paths):
        time.sleep(1 if index else 0)
        association.send_c_store(path)
    ended = time.time()
    association.release()
    return ended


def measure(command, port, inbox, exams):
    (warm_up, *exams), figures = exams, {}
    start = time.time()
    with rig.started(*command) as process:
        rig.first_echo(port)
        figures["Start to first C-ECHO, s"] = time.time() - start
        rig.storescu(port, warm_up)
        rig.last_arrival(inbox, files := OBJECTS)
        start = time.time()
        for paths in exams[:BACK_TO_BACK]:
            rig.storescu(port, paths)
        taken = rig.last_arrival(inbox, files := files + OBJECTS * BACK_TO_BACK) - start
        figures["Exams a minute"], waits = 60 * BACK_TO_BACK / taken, []
        for paths in exams[BACK_TO_BACK:]:
            ended = paced(port, paths)
            waits.append(rig.last_arrival(inbox, files := files + OBJECTS) - ended)
        figures["End of association to last result, s"] = statistics.median(waits)
        figures["Peak memory, MB"] = rig.peak_megabytes(process)
    return figures


def beside_the_stock_stack(folder):
    exams = rig.exams_on_disk(folder / "exams", 1 + BACK_TO_BACK + PACED)
    bundle, backbone = random_bundle("T", folder / "bundle"), swinv2("T")
    backbone.config.num_labels = 19
    classifier = Swinv2ForImageClassification(backbone.config)
    classifier.swinv2.load_state_dict(backbone.state_dict())
    classifier.save_pretrained(folder / "stock")
    ViTImageProcessor(size={"height": SIZE, "width": SIZE}).save_pretrained(folder / "stock")

    node = NodeProcess(folder / "node")
    with rig.archive(folder / "ours") as port:
        pacs = {"name": "pacs", "host": "127.0.0.1", "port": port}
        node.configure(pacs, model={"path": str(bundle.folder)})
        ours = measure(
            (COMMAND, "serve", "--config", node.config), node.port, folder / "ours", exams
        )
    with rig.archive(folder / "theirs") as port:
        command = (
            sys.executable,
            "-m",
            "benchmarks.stock",
            folder / "stock",
            node.folder,
            node.port,
            port,
        )
        stock = measure(command, node.port, folder / "theirs", exams)
    for name, value in ours.items():
        print(f"{name}: {value:.3f}, stock {stock[name]:.3f}, ratio {value / stock[name]:.3f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        beside_the_stock_stack(Path(scratch))
