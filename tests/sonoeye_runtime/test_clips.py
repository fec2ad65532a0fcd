import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sonoeye_runtime.box import Box
from sonoeye_runtime.clips import KeyFrames
from sonoeye_runtime.scores import COLUMN, ScoredFrame
from tests.support.scans import TUMOR


def taken(tumor, novelty=None, numbers=None):
    """A view whose frames give a tumor these probabilities."""
    key_frames = KeyFrames(novelty_limit=1)
    for index, probability in enumerate(tumor):
        row = np.zeros(len(COLUMN), np.float32)
        row[[COLUMN[TUMOR], -1]] = probability, 1 - probability
        frame = ScoredFrame(
            numbers[index] if numbers else index + 1, Box(0, 0, 1, 1), row, row, row
        )
        key_frames.add(frame, novelty[index] if novelty else 0)
    return key_frames


def strongest(tumor, **options):
    frames = taken(tumor, **options).choose(options.get("numbers", [len(tumor)])[-1])
    best = max(frames, key=lambda frame: frame.probability(TUMOR))
    assert best.abnormality == pytest.approx(best.probability(TUMOR), abs=1e-5)
    return best.number, best.probability(TUMOR)


def test_a_short_clip_stands_as_it_is():
    tumor = [0.1, 0.6, 0.1, 0.2]
    assert [f.probability(TUMOR) for f in taken(tumor).choose(4)] == pytest.approx(tumor)


@given(st.integers(9, 400), st.floats(0, 1), st.floats(0.51, 0.99))
def test_a_lesion_in_two_neighbouring_frames_counts_in_full(length, where, probability):
    tumor, first = [0.02] * length, int(where * (length - 2))
    tumor[first : first + 2] = probability, probability
    number, counted = strongest(tumor)
    assert number in (first + 1, first + 2)
    assert counted == pytest.approx(probability, abs=1e-5)


def test_a_lone_frame_counts_if_it_is_sure_or_was_frozen():
    assert strongest([0.02] * 900 + [0.96] + [0.02] * 900)[1] > 0.5
    tumor = [0.02] * 50 + [0.7] + [0.02] * 50
    assert strongest(tumor)[1] < 0.5
    frozen = strongest(tumor, numbers=[*range(1, 52), *range(54, 104)])
    assert frozen == (51, pytest.approx(0.7))


def test_length_alone_raises_no_more_false_findings():
    rng = np.random.default_rng(0)

    def false_findings(length):
        noise = 1 / (1 + np.exp(-rng.normal(-3.7, 1.5, (60, length))))
        return (noise.max(1) > 0.5).mean(), np.mean([strongest(clip)[1] > 0.5 for clip in noise])

    by_the_maximum, counted = false_findings(300)
    assert by_the_maximum > 0.8
    assert counted <= 0.1


def test_a_long_clip_keeps_few_frames_and_counts_them_all():
    key_frames = taken(np.random.default_rng(1).random(500))
    assert (key_frames.judged, key_frames.unfamiliar) == (500, 0)
    assert len(key_frames.choose(500)) <= len(COLUMN)


@pytest.mark.parametrize(("odd", "unfamiliar"), [([1.1], 0), ([2.0], 1), ([1.1, 1.1], 2)])
def test_only_a_lone_frame_just_past_the_novelty_limit_is_judged(odd, unfamiliar):
    novelty = [0.5] * 20 + odd + [0.5] * 20
    assert taken([0.02] * len(novelty), novelty).unfamiliar == unfamiliar
