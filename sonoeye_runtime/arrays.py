"""Names for the arrays that pass between packages."""

from typing import Any

from numpy.typing import NDArray

# OpenCV's stubs forget element types, so these names document them and do not enforce them.
Pixels = NDArray[Any]
"""8 bits: rows x columns, with a last axis of 3 for RGB."""
Floats = NDArray[Any]
Flags = NDArray[Any]
