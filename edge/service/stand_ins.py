"""The demonstration's scanner and PACS."""

import io
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Self

from PIL import Image
from pydicom import dcmread
from pydicom.dataset import Dataset

from dicom_node.network.listener import Listener
from dicom_node.network.peers import Destination
from dicom_node.network.receiving import Caller, Offer
from dicom_node.network.sending import OutgoingInstance, StoreOutcome, send
from dicom_node.results.forms import DEFAULT_FORMS, Form, Reference
from edge.service.node import Node
from edge.settings import Console, Listening, Settings, Storage
from edge.store.figures import backlog
from sonoeye_runtime.errors import SonoEyeError

_HOST, _PATIENCE = "127.0.0.1", 120
_IMPRESSION = "121073"


class _InMemory(bytearray):
    def __init__(self, keep: Callable[[bytes], None]) -> None:
        self._keep = keep

    def write(self, data: bytes | memoryview) -> None:
        self.extend(data)

    def finish(self) -> None:
        self._keep(bytes(self))

    def abandon(self) -> None:
        self.clear()


class StandInPacs:
    """Keeps each object in its patient's folder, beside a form that opens without a viewer."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._listener = folder, Listener(self, "PACS")
        self._impressions: dict[str, list[str]] = {}

    def __enter__(self) -> Self:
        self.port = self._listener.start(_HOST, 0)
        return self

    def __exit__(self, *_: object) -> None:
        self._listener.stop(0)

    def begin(self, caller: Caller, offer: Offer) -> "_InMemory":
        return _InMemory(self._keep)

    def not_accepted(self, caller: Caller, sop_class: str) -> None:
        """The node's results are all of classes and syntaxes that it accepts."""

    def ended(self, caller: Caller, *, clean: bool) -> None:
        """Each object stands alone."""

    def _keep(self, data: bytes) -> None:
        result = dcmread(io.BytesIO(data))
        (folder := self._folder / Path(result.PatientID).name).mkdir(parents=True, exist_ok=True)
        if result.Modality == "SR":
            name = "report"
            entries = (
                e for part in result.ContentSequence for e in part.get("ContentSequence", ())
            )
            self._impressions[result.PatientID] = [
                e.TextValue
                for e in entries
                if e.ConceptNameCodeSequence[0].CodeValue == _IMPRESSION
            ]
        elif result.Modality == "DOC":
            name = "report-pdf"
            (folder / "report.pdf").write_bytes(result.EncapsulatedDocument)
        else:
            name = (
                f"heatmap-{result.InstanceNumber - 1}" if result.InstanceNumber > 1 else "summary"
            )
            Image.fromarray(result.pixel_array).save(folder / f"{name}.png", compress_level=1)
        (folder / f"{name}.dcm").write_bytes(data)

    def impression_of(self, patient_id: str) -> list[str]:
        return self._impressions.get(patient_id, [])


def demo_settings(data: Path, pacs: StandInPacs) -> Settings:
    """Not validated, which would also read a real node's variables and send to its PACS."""
    forms = (*DEFAULT_FORMS, Form.PDF)
    return Settings.model_construct(
        data_dir=data,
        listener=Listening(port=0, quiet_seconds=0),
        destinations=[
            Destination(name="pacs", ae_title="PACS", host=_HOST, port=pacs.port, forms=forms)
        ],
        storage=Storage(least_free_mb=0),
        console=Console(port=0),
    )


def play_scanner(images: Sequence[Dataset], node: Node) -> None:
    """Returns when the node has nothing left to do."""
    peer = Destination(name="node", ae_title="SONOEYE", host=_HOST, port=node.port)
    with tempfile.TemporaryDirectory() as folder:
        instances = []
        for image in images:
            image.save_as(path := Path(folder, image.SOPInstanceUID), enforce_file_format=True)
            uids = image.SeriesInstanceUID, image.SOPClassUID, image.SOPInstanceUID
            instances.append(OutgoingInstance(path, Reference(*uids)))
        for answer in send(peer, "BSCAN1", instances):
            if answer.outcome is not StoreOutcome.STORED:
                raise SonoEyeError(f"the node refused an image: {answer.reason}")
    deadline = time.monotonic() + _PATIENCE
    while backlog(node.db):
        if time.monotonic() > deadline:
            raise SonoEyeError("the results did not reach the stand-in PACS")
        time.sleep(0.02)
