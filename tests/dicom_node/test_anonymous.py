import numpy as np
import pytest

from dicom_node.anonymous import anonymous_views
from dicom_node.header import Header
from dicom_node.laterality import Certainty
from dicom_node.reading import Reader
from sonoeye_runtime.categories import Eye
from tests.support.scans import TUMOR, save, tiers
from tests.support.screens import Visit, typed

STATED = Header(eye_certainty=Certainty.FIRM, synthetic=True)


def exported(path):
    return [image for _, image in anonymous_views(path, STATED, Eye.UNKNOWN)]


@pytest.mark.parametrize("place", [(0, 0.02), (0.3, 0.45), (0.72, 0.3), (0.4, 0.95)])
def test_a_name_anywhere_on_the_scan_is_gone_and_the_rest_stays(tmp_path, place):
    visit = Visit([TUMOR])
    screen = visit.showing()
    box = screen.regions[0]
    corner = box.left + place[0] * box.width, box.top + place[1] * box.height
    named = typed(screen, "DOE, Jane 1961", corner, 18, ink=(255, 255, 255))
    paths = save([visit.image(screen), visit.image(named)], tmp_path)
    plain, inked = (next(Reader(path).frames()).scan for path in paths)
    (image,) = exported(paths[1])
    ink = inked > plain.astype(int) + 40
    assert ink.sum() > 100
    assert np.mean(image.pixel_array[ink] == inked[ink]) < 0.05
    assert np.mean(image.pixel_array == plain) > 0.9


def test_a_clip_is_one_image_with_all_of_its_distinct_frames(pipeline, tmp_path):
    visit = Visit([TUMOR])
    first, second, third = visit.sweep(3, lesion_frames=2)
    (image,) = exported(*save([visit.image(first, first, second, third)], tmp_path))
    assert image.NumberOfFrames == 3
    assert "PatientName" not in image
    assert tiers(pipeline, *save([image], tmp_path)) == {"unknown": 4}


def test_each_real_eye_scan_is_exported(public_data):
    assert [len(exported(path)) for path in public_data.glob("ocular/oculo-examples/*")] == [1] * 5
