"""The stack to beat: what the libraries' tutorials add up to. It makes the node's four objects.

python -m benchmarks.stock MODEL_FOLDER INBOX PORT PACS_PORT
"""

import queue
import sys
from collections import defaultdict
from pathlib import Path

import highdicom as hd
import numpy as np
import torch
from PIL import Image, ImageDraw
from pydicom import dcmread
from pydicom.sr.codedict import codes
from pynetdicom import AE, AllStoragePresentationContexts, evt
from pynetdicom.sop_class import Verification
from pytorch_grad_cam import GradCAM
from pytorch_grad_cam.utils.image import show_cam_on_image
from pytorch_grad_cam.utils.model_targets import ClassifierOutputTarget
from transformers import AutoImageProcessor, Swinv2ForImageClassification

folder, inbox, port, pacs_port = Path(sys.argv[1]), Path(sys.argv[2]), *map(int, sys.argv[3:])
processor = AutoImageProcessor.from_pretrained(folder)
model = Swinv2ForImageClassification.from_pretrained(folder).eval()
received, complete = defaultdict(list), queue.Queue()


class Logits(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.model = model

    def forward(self, pixels):
        return self.model(pixels).logits


def handle_store(event):
    dataset = event.dataset
    dataset.file_meta = event.file_meta
    dataset.save_as(path := inbox / dataset.SOPInstanceUID, enforce_file_format=True)
    received[event.assoc].append(path)
    return 0x0000


def handle_release(event):
    if paths := received.pop(event.assoc, None):
        complete.put(paths)


def capture(pixels, source, series, number):
    return hd.sc.SCImage.from_ref_dataset(
        source,
        pixels,
        "RGB",
        8,
        "PATIENT",
        series,
        9000,
        hd.UID(),
        number,
        "stock",
        patient_orientation=("L", "P"),
    )


def report(sources, probability):
    device = hd.sr.DeviceObserverIdentifyingAttributes(uid=hd.UID())
    observer = hd.sr.ObserverContext(codes.DCM.Device, device)
    group = hd.sr.MeasurementsAndQualitativeEvaluations(
        hd.sr.TrackingIdentifier(hd.UID(), "Right eye (OD)"),
        finding_type=hd.sr.CodedConcept("42059000", "SCT", "Retinal detachment"),
        measurements=[
            hd.sr.Measurement(codes.DCM.CertaintyOfFinding, probability, codes.UCUM.Percent)
        ],
    )
    content = hd.sr.MeasurementReport(
        hd.sr.ObservationContext(observer_device_context=observer),
        codes.SCT.ImagingProcedure,
        [group],
    )
    return hd.sr.ComprehensiveSR(
        sources, content, hd.UID(), 9001, hd.UID(), 1, "stock", is_complete=True
    )


def results(paths, cam):
    sources = [dcmread(path) for path in paths]
    pictures = [Image.fromarray(source.pixel_array).convert("RGB") for source in sources]
    pixels = processor(pictures, return_tensors="pt").pixel_values
    with torch.no_grad():
        probabilities = model(pixels).logits.softmax(-1)[:, 3]
    page, series = Image.new("RGB", (900, 660), "white"), hd.UID()
    ImageDraw.Draw(page).text((30, 30), f"Retinal detachment {probabilities.max():.0%}", "black")
    objects = [
        capture(np.array(page), sources[0], series, 1),
        report(sources, round(100 * probabilities.max().item())),
    ]
    best = probabilities.topk(2).indices
    for number, (index, heat) in enumerate(
        zip(best, cam(pixels[best], [ClassifierOutputTarget(3)] * 2), strict=True)
    ):
        heat = np.array(Image.fromarray(heat).resize(pictures[index].size)).clip(0, 1)
        overlay = show_cam_on_image(np.float32(pictures[index]) / 255, heat, use_rgb=True)
        objects.append(capture(overlay, sources[index], series, number + 2))
    return objects


def send(objects):
    sender = AE()
    for sop_class in {dataset.SOPClassUID for dataset in objects}:
        sender.add_requested_context(sop_class)
    association = sender.associate("127.0.0.1", pacs_port)
    for dataset in objects:
        association.send_c_store(dataset)
    association.release()


def main():
    cam = GradCAM(
        Logits(), [model.swinv2.layernorm], lambda t: t.unflatten(1, (8, 8)).permute(0, 3, 1, 2)
    )
    listener = AE()
    listener.supported_contexts = AllStoragePresentationContexts
    listener.add_supported_context(Verification)
    handlers = [(evt.EVT_C_STORE, handle_store), (evt.EVT_RELEASED, handle_release)]
    listener.start_server(("127.0.0.1", port), block=False, evt_handlers=handlers)
    while True:
        send(results(complete.get(), cam))


main()
