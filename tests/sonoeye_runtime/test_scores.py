from dataclasses import replace

import numpy as np

from sonoeye_runtime.categories import Eye
from sonoeye_runtime.left_out import Reason
from sonoeye_runtime.scores import ScoredObject, Scores
from tests.support.verdicts import scan


def test_scores_come_back_from_their_bytes_without_the_embedding():
    frame = replace(scan("right", "silicone_oil").scores.frames[0], embedding=np.ones(4))
    blank = Scores(left_out=Reason.BLANK, pane=2, screen_eye=Eye.LEFT)
    stored = ScoredObject.from_bytes(ScoredObject((Scores((frame,)), blank), "abc").to_bytes())
    (kept,) = stored.views[0].frames
    assert (stored.digest, stored.views[1], kept.crop) == ("abc", blank, frame.crop)
    assert np.array_equal(kept.probabilities, frame.probabilities)
    assert (kept.class_maps.shape, kept.embedding) == (frame.class_maps.shape, None)
