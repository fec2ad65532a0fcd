"""Where on the screen the scanner says that the tissue is."""

import math

from pydicom.dataset import Dataset

from dicom_node.attributes import items, number, value
from sonoeye_runtime.box import Box

_TWO_DIMENSIONAL = _TISSUE = 1
_CENTIMETRES = 3
_CORNERS = ("MinX0", "MinY0", "MaxX1", "MaxY1")
_LEAST_SHARE = 0.04
"""Of the screen. A smaller region is an inset or a mistake."""


def tissue_regions(dataset: Dataset, rows: int, columns: int) -> list[Box]:
    """A box for each pane that the header describes, clamped to the screen."""
    if (number(dataset, "Rows"), number(dataset, "Columns")) != (rows, columns):
        return []  # they describe the picture as it was before a converter changed it
    boxes: list[Box] = []
    for region in items(dataset, "SequenceOfUltrasoundRegions"):
        kind = number(region, "RegionSpatialFormat"), number(region, "RegionDataType")
        corners = [number(region, f"RegionLocation{corner}") for corner in _CORNERS]
        if kind != (_TWO_DIMENSIONAL, _TISSUE) or None in corners:
            continue
        left, top, right, bottom = (max(0, corner or 0) for corner in corners)
        box = Box(left, top, min(columns, right + 1), min(rows, bottom + 1))
        if box.area >= _LEAST_SHARE * rows * columns:
            same = [other for other in boxes if box.overlap(other) > 0.5]
            boxes = [other for other in boxes if other not in same] + [Box.around([box, *same])]
    return boxes


def mm_per_pixel(dataset: Dataset, pane: Box | None = None) -> float | None:
    """The scale of the pane's own region, or with no pane of the first. Pixels must be square."""
    for region in items(dataset, "SequenceOfUltrasoundRegions"):
        across, down = (value(region, f"PhysicalDelta{axis}") for axis in "XY")
        units = {number(region, f"PhysicalUnits{axis}Direction") for axis in "XY"}
        corners = (number(region, f"RegionLocation{corner}") or 0 for corner in _CORNERS)
        if (
            units == {_CENTIMETRES}
            and isinstance(across, float)
            and isinstance(down, float)
            and math.isclose(abs(across), abs(down), rel_tol=0.01)
            and (pane is None or pane.within(Box(*corners)).area > 0.9 * pane.area)
        ):
            return 10 * abs(across)
    return None


def region_item(box: Box, mm_per_pixel: float = 0) -> Dataset:
    region = Dataset()
    region.RegionSpatialFormat, region.RegionDataType = _TWO_DIMENSIONAL, _TISSUE
    region.RegionFlags = 2  # scaling protected
    region.RegionLocationMinX0, region.RegionLocationMinY0 = box.left, box.top
    region.RegionLocationMaxX1, region.RegionLocationMaxY1 = box.right - 1, box.bottom - 1
    units = _CENTIMETRES if mm_per_pixel else 0
    region.PhysicalUnitsXDirection = region.PhysicalUnitsYDirection = units
    region.PhysicalDeltaX = region.PhysicalDeltaY = mm_per_pixel / 10
    return region
