"""Writes a bundle's two graphs, and the probes that every engine must reproduce."""

import copy
import logging
import re
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from engines.cpu import CpuGraph
from engines.half import EXACT
from sonoeye_runtime.arrays import Pixels
from sonoeye_runtime.bundle import ATTNMIL_GRAPH, IMAGE_GRAPH, PROBES
from sonoeye_runtime.panes import find_panes
from sonoeye_runtime.preprocessing import model_input
from sonoeye_training.datasets.samples import DataError
from sonoeye_training.encoder.image import ImageEncoder
from sonoeye_training.export.swinv2 import FoldedSwinV2, can_fold
from sonoeye_training.heads.attnmil import AttnMIL
from sonoeye_training.heads.head import Head
from sonoeye_training.simulator.exams import examine, patient_of

_OUTPUTS = ("probabilities", "embedding", "class_maps", "novelty", "subtypes")
_OPSET = 23
_SIMULATED_PROBES = 6
_IN_EXACT = re.compile(rf"[/.]{EXACT}:")


class ImageGraph(nn.Module):
    def __init__(self, image: ImageEncoder, head: Head) -> None:
        super().__init__()
        self.image, self.exact = image, head  # the name keeps it in FP32 on a GPU

    def forward(self, frames: Tensor) -> tuple[Tensor, ...]:
        outputs: tuple[Tensor, ...] = self.exact(self.image, self.image(frames))
        return outputs


@torch.no_grad()
def export(folder: Path, image: ImageEncoder, head: Head, attnmil: AttnMIL) -> None:
    """Writes the files. The probes are of the model as trained, so they check the folding too."""
    frames = torch.tensor(probes := probe_frames(image.size))
    graph = ImageGraph(image, head).cpu().eval()
    expected = dict(zip(_OUTPUTS, graph(frames), strict=True))
    bag = expected["probabilities"]
    expected["logits"] = torch.stack([attnmil(bag[:count]) for count in range(1, len(bag) + 1)])
    arrays = {name: tensor.numpy() for name, tensor in expected.items()}
    np.savez_compressed(folder / PROBES, allow_pickle=False, frames=probes, **arrays)
    write_graph(ImageGraph(_served(image), head), frames, "frames", _OUTPUTS, folder / IMAGE_GRAPH)
    write_graph(attnmil, bag, "probabilities", ("logits",), folder / ATTNMIL_GRAPH)


class TokenGraph(nn.Module):
    def __init__(self, image: ImageEncoder) -> None:
        super().__init__()
        self.image = image

    def forward(self, frames: Tensor) -> Tensor:
        return torch.as_tensor(self.image(frames).tokens)


@torch.no_grad()
def try_export(image: ImageEncoder) -> None:
    """Proves that the encoder exports and keeps its results, before hours are spent on it."""
    frames = torch.tensor(probe_frames(image.size)[:2])
    try:
        with TemporaryDirectory() as folder:
            path = Path(folder) / IMAGE_GRAPH
            write_graph(TokenGraph(_served(image)), frames, "frames", ("tokens",), path)
            found = CpuGraph(path, 1).run(frames[:1].numpy())["tokens"]
        np.testing.assert_allclose(found, image(frames[:1]).tokens, atol=0.01, rtol=0.01)
    except Exception as error:  # the exporter, ONNX Runtime and transformers each have their own
        cause = str(error).strip().partition("\n")[0]
        raise DataError(f"this backbone cannot be exported, so choose another: {cause}") from error


def probe_frames(size: int) -> Pixels:
    """Black, white and simulated: a bundle is passed around, and must hold no patient's image."""
    screens = (
        next(examine(patient_of(0, n))).dataset.pixel_array for n in range(_SIMULATED_PROBES)
    )
    flat = [np.full((size, size), level, np.uint8) for level in (0, 255)]
    return np.stack(
        [*(model_input(screen, find_panes(screen)[0], size) for screen in screens), *flat]
    )


def _served(image: ImageEncoder) -> ImageEncoder:
    if not can_fold(image.backbone, image.size):
        return image
    served = copy.deepcopy(image)
    served.backbone = FoldedSwinV2(served.backbone)
    return served


def write_graph(
    module: nn.Module, example: Tensor, source: str, outputs: tuple[str, ...], path: Path
) -> None:
    for name in ("torch.onnx", "onnxscript", "onnx_ir"):
        logging.getLogger(name).setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            module.eval(),
            (example,),
            input_names=[source],
            output_names=list(outputs),
            dynamic_shapes=[{0: torch.export.Dim("count")}],
            opset_version=_OPSET,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    graph = model.graph
    for node in graph.node:
        if any(p.key == "namespace" and _IN_EXACT.search(p.value) for p in node.metadata_props):
            node.name = f"{EXACT}/{node.name}"
    # The exporter's notes hold stack traces, with the paths of the machine that trained.
    for part in (graph, *graph.node, *graph.value_info, *graph.input, *graph.output):
        part.ClearField("metadata_props")
    onnx.save(model, path)
