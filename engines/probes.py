"""An engine serves only after it has reproduced what torch gave for the bundle's probes."""

import numpy as np

from engines.interface import Engine, EngineError
from sonoeye_runtime.arrays import Floats
from sonoeye_runtime.bundle import PROBES
from sonoeye_runtime.scores import COLUMN

_TOLERANCE = 0.01
_LOOSE_TOLERANCE = 0.05
"""For distances and maps, as a share of their size."""


def check_probes(engine: Engine) -> None:
    with np.load(engine.bundle.folder / PROBES) as saved:
        probes = dict(saved)
    frames, manifest = probes["frames"], engine.bundle.manifest
    thresholds = manifest.thresholds

    # A lone frame and a batch may take different kernels.
    for count in (len(frames), 1):
        found = engine.encode(frames[:count])
        expected = {name: probes[name][:count] for name in found}
        for name in ("probabilities", "subtypes", "embedding"):
            _close(name, found[name], expected[name], _TOLERANCE)
        _close("novelty", found["novelty"] / expected["novelty"], 1, _LOOSE_TOLERANCE)
        scale = np.abs(probes["class_maps"]).max()
        _close("class maps", found["class_maps"], expected["class_maps"], _LOOSE_TOLERANCE * scale)
        ours, torchs = (1 - outputs["probabilities"][:, -1] for outputs in (found, expected))
        _same("screening", ours, torchs, thresholds.screening)
        _same("novelty", found["novelty"], expected["novelty"], thresholds.novelty)

    columns = [COLUMN[name] for name in manifest.findings]
    for count, logits in enumerate(probes["logits"], 1):
        pooled = engine.pool(probes["probabilities"][:count])
        _close("AttnMIL", np.tanh(pooled / 2) / 2, np.tanh(logits / 2) / 2, _TOLERANCE)
        for by_finding in thresholds.findings.values():
            limits = np.array([by_finding[name] for name in manifest.findings])
            _same("finding", pooled[columns], logits[columns], limits)


def _close(name: str, found: Floats, expected: Floats | float, tolerance: float) -> None:
    if (gap := np.abs(found - expected).max()) > tolerance:
        raise EngineError(f"the engine fails the bundle's probes: {name} is off by {gap:.3f}")


def _same(name: str, found: Floats, expected: Floats, threshold: Floats | float) -> None:
    if ((found >= threshold) != (expected >= threshold)).any():
        raise EngineError(f"the engine fails the bundle's probes: a {name} decision differs")
