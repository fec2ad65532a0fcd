"""On a GPU: the probes, FP32's tiers, and SwinV2-B beside transformers in FP16."""

import tempfile
from pathlib import Path

import numpy as np
import torch

from benchmarks.half_arithmetic import compare_tiers
from benchmarks.models import SIZE, random_bundle, swinv2
from benchmarks.timing import medians
from engines.building import load_library
from engines.cuda import gpu_name
from engines.selection import open_engine
from sonoeye_runtime.bundle import open_bundle

TARGETS = {8: "5x eager", 64: "2.5x eager, and ahead of compiled"}


@torch.inference_mode()
def through(model, frames):
    """From 8-bit frames on the host to pooled features on the host, as the engine goes."""
    pixels = torch.from_numpy(frames).cuda().half().div(255)[:, None].expand(-1, 3, -1, -1)
    return model(pixels).pooler_output.cpu()


def main(folder):
    print(f"{gpu_name()}, {load_library().version}")
    demonstration = open_engine(open_bundle(), "tensorrt", folder)
    print(
        f"Probes pass; {compare_tiers(demonstration, 1000)} of 1000 simulated eyes get FP32's tier"
    )
    engine = open_engine(random_bundle("B", folder / "B"), "tensorrt", folder)
    eager = swinv2("B").cuda().half()
    compiled = torch.compile(eager, dynamic=False)
    for batch, target in TARGETS.items():
        frames = np.random.default_rng(0).integers(0, 256, (batch, SIZE, SIZE), np.uint8)
        seconds = medians(
            ours=lambda frames=frames: engine.encode(frames),
            eager=lambda frames=frames: through(eager, frames),
            compiled=lambda frames=frames: through(compiled, frames),
        )
        ours = seconds.pop("ours")
        ratios = ", ".join(f"{taken / ours:.2f}x {name}" for name, taken in seconds.items())
        print(f"SwinV2-B, batch {batch}: {1e3 * ours:.2f} ms, {ratios} (target: {target})")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
