"""An engine serves only after it has reproduced what torch gave for the bundle's probes."""

import numpy as np
from numpy.typing import NDArray

from engines.interface import Engine, EngineError, Outputs
from sonoeye_runtime.arrays import Floats
from sonoeye_runtime.bundle import PROBES
from sonoeye_runtime.categories import NORMAL
from sonoeye_runtime.scores import COLUMN

_TOLERANCE = 0.01
_LOOSE_TOLERANCE = 0.05
"""For distances and maps, as a share of their size."""


def check_probes(engine: Engine) -> None:
    with np.load(engine.bundle.folder / PROBES) as saved:
        probes = dict(saved)
    count = len(probes["frames"])

    # Each size may take kernels of its own, so each sees every probe.
    for size in engine.batch_sizes:
        for start in range(0, count, size):
            _check_batch(engine, probes, np.arange(start, start + size) % count)

    bag = probes["probabilities"]
    for rows, logits in enumerate(probes["logits"], 1):
        _check_bag(engine, bag[:rows], logits)
    # Attention is a weighted mean, so repeating a whole bag changes nothing.
    for repeats in (3, engine.attnmil.most_rows // count):
        _check_bag(engine, np.tile(bag, (repeats, 1)), probes["logits"][-1])


def _check_batch(engine: Engine, probes: Outputs, chosen: NDArray[np.intp]) -> None:
    thresholds = engine.bundle.manifest.thresholds
    found = engine.encode(probes["frames"][chosen])
    expected = {name: probes[name][chosen] for name in found}
    for name in ("probabilities", "subtypes", "embedding"):
        _close(name, found[name], expected[name], _TOLERANCE)
    _close("novelty", found["novelty"] / expected["novelty"], 1, _LOOSE_TOLERANCE)
    scale = np.abs(probes["class_maps"]).max()
    _close("class maps", found["class_maps"], expected["class_maps"], _LOOSE_TOLERANCE * scale)
    ours, torchs = (1 - each["probabilities"][:, COLUMN[NORMAL]] for each in (found, expected))
    _same("screening", ours, torchs, thresholds.screening)
    _same("novelty", found["novelty"], expected["novelty"], thresholds.novelty)


def _check_bag(engine: Engine, bag: Floats, logits: Floats) -> None:
    manifest, pooled = engine.bundle.manifest, engine.pool(bag)
    _close("AttnMIL", np.tanh(pooled / 2) / 2, np.tanh(logits / 2) / 2, _TOLERANCE)
    # The probes are plain cases, whose probabilities would hide even a large error in a logit.
    _close(
        "AttnMIL's logit", (pooled - logits) / np.maximum(np.abs(logits), 2), 0, _LOOSE_TOLERANCE
    )
    columns = [COLUMN[name] for name in manifest.findings]
    for by_finding in manifest.thresholds.findings.values():
        limits = np.array([by_finding[name] for name in manifest.findings])
        _same("finding", pooled[columns], logits[columns], limits)


def _close(name: str, found: Floats, expected: Floats | float, tolerance: float) -> None:
    if (gap := np.abs(found - expected).max()) > tolerance:
        raise EngineError(f"the engine fails the bundle's probes: {name} is off by {gap:.3f}")


def _same(name: str, found: Floats, expected: Floats, threshold: Floats | float) -> None:
    if ((found >= threshold) != (expected >= threshold)).any():
        raise EngineError(f"the engine fails the bundle's probes: a {name} decision differs")
