"""Figures with 95% intervals. Patients are resampled, since their eyes and images go together."""

from collections.abc import Iterable, Sequence
from typing import TypedDict

import numpy as np

from sonoeye_runtime.arrays import Floats

SAMPLES = 1000
TIERS = 4


class Figure(TypedDict):
    value: float | None
    low: float | None
    high: float | None
    n: int


class Bootstrap:
    def __init__(self, patients: Iterable[str]) -> None:
        self._column = {name: index for index, name in enumerate(dict.fromkeys(patients))}
        count, rng = len(self._column), np.random.default_rng(0)
        # The first row is the data as it is.
        self._weights = np.ones((SAMPLES + 1, count), np.uint8)
        for row in self._weights[1:]:
            row[:] = np.bincount(rng.integers(count, size=count), minlength=count)

    def totals(self, patients: Sequence[str], values: Floats) -> Floats:
        """For each resample, the sum of each column of `values`."""
        own = np.zeros((len(self._column), *values.shape[1:]))
        np.add.at(own, np.array([self._column[name] for name in patients], int), values)
        return np.concatenate([part @ own for part in np.array_split(self._weights, 20)])

    def share(self, cases: Iterable[tuple[str, bool]]) -> Figure:
        rows = list(cases)
        counts = np.array([(hit, 1) for _, hit in rows], float).reshape(-1, 2)
        hits, total = self.totals([patient for patient, _ in rows], counts).T
        return figure(ratio(hits, total), len(rows))

    def kappa(self, cases: Sequence[tuple[str, int, int]]) -> Figure:
        """Linearly weighted, from each case's true and given tier."""
        cells = np.eye(TIERS**2)[[TIERS * (true - 1) + given - 1 for _, true, given in cases]]
        tables = self.totals([case[0] for case in cases], cells).reshape(-1, TIERS, TIERS)
        gaps = np.abs(np.subtract.outer(range(TIERS), range(TIERS)))
        by_chance = np.einsum("si,sj,ij->s", tables.sum(2), tables.sum(1), gaps)
        observed = (tables * gaps).sum((1, 2)) * tables.sum((1, 2))
        return figure(1 - ratio(observed, by_chance), len(cases))

    def auc(self, cases: Sequence[tuple[str, bool, float]]) -> Figure:
        columns = np.array([self._column[patient] for patient, *_ in cases], int)
        positive = np.array([truth for _, truth, _ in cases], bool)
        levels, level = np.unique([score for *_, score in cases], return_inverse=True)
        areas = []
        for weights in self._weights:
            ill, well = (
                np.bincount(level, weights[columns] * side, len(levels))
                for side in (positive, ~positive)
            )
            areas.append((ill @ (well.cumsum() - well / 2), ill.sum() * well.sum()))
        return figure(ratio(*np.array(areas, float).T), len(cases))


def ratio(above: Floats, below: Floats) -> Floats:
    return np.asarray(above / np.where(below > 0, below, np.nan))


def figure(resampled: Floats, n: int) -> Figure:
    if np.isnan(resampled[0]):
        return Figure(value=None, low=None, high=None, n=n)
    low, high = np.nanpercentile(resampled[1:], [2.5, 97.5]).round(4).tolist()
    return Figure(value=round(float(resampled[0]), 4), low=low, high=high, n=n)
