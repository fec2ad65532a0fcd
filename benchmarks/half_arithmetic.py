"""Whether the FP16 graphs give FP32's tiers, without a GPU.

ONNX Runtime's CPU kernels widen an FP16 graph and keep the extra bits between nodes. Here every
FP16 tensor is rounded to FP16 instead, as a GPU would store it; only the sums inside one node
are wider, as they are on tensor cores.
"""

import itertools
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from edge.assessment.pipeline import Pipeline
from edge.intake.files import scored_exams
from engines.cpu import CpuGraph
from engines.half import to_half
from engines.probes import check_probes
from engines.selection import MOST_ROWS, open_engine
from sonoeye_runtime.bundle import open_bundle
from sonoeye_runtime.wording import load_wording
from sonoeye_training.simulator.exams import examine, patient_of


def rounding_everywhere(half):
    graph, nodes = half.graph, []
    for tensor in graph.initializer:
        if tensor.data_type == TensorProto.FLOAT16:
            widened = numpy_helper.to_array(tensor).astype(np.float32)
            tensor.CopyFrom(numpy_helper.from_array(widened, tensor.name))
    for node in graph.node:
        if node.op_type == "Cast" and node.attribute[0].i == TensorProto.FLOAT16:
            node.attribute[0].i = TensorProto.FLOAT
        nodes.append(node)
        for index, name in enumerate(node.output):
            if name.endswith("/half"):
                node.output[index] = f"{name}/wide"
                nodes += [
                    helper.make_node(
                        "Cast", [f"{name}/wide"], [f"{name}/16"], to=TensorProto.FLOAT16
                    ),
                    helper.make_node("Cast", [f"{name}/16"], [name], to=TensorProto.FLOAT),
                ]
    graph.CopyFrom(helper.make_graph(nodes, "half", graph.input, graph.output, graph.initializer))
    return half


def half_engine(bundle):
    with tempfile.TemporaryDirectory() as folder:
        graphs = []
        for name, most_rows in MOST_ROWS.items():
            onnx.save(
                rounding_everywhere(to_half(onnx.load(bundle.folder / name))), Path(folder, name)
            )
            graphs.append(CpuGraph(Path(folder, name), most_rows))
    return replace(open_engine(bundle, "cpu"), image=graphs[0], attnmil=graphs[1])


def compare_tiers(engine, eyes, seed=4):
    """How many of that many simulated eyes get FP32's status and tier from this engine."""
    pipelines = [Pipeline(e, load_wording()) for e in (engine, open_engine(engine.bundle, "cpu"))]
    same, numbers = [], itertools.count(1)
    while len(same) < eyes:
        with tempfile.TemporaryDirectory() as folder:
            for scan in examine(patient_of(seed, next(numbers))):
                scan.dataset.save_as(
                    Path(folder, scan.dataset.SOPInstanceUID), enforce_file_format=True
                )
            exams = [next(scored_exams(p, [Path(folder)])) for p in pipelines]
            results = [p.report(e).assessment.eyes for p, e in zip(pipelines, exams, strict=True)]
        same += [(a.status, a.tier) == (b.status, b.tier) for a, b in zip(*results, strict=True)]
    return sum(same[:eyes])


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 1000
    check_probes(half := half_engine(open_bundle()))
    print(f"{compare_tiers(half, count)} of {count} simulated eyes get FP32's tier in FP16")
