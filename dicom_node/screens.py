"""What every decoder yields, one at a time: the screens that a file holds.

A decoder that meets damage raises once it has yielded all that came before it.
"""

from collections.abc import Callable
from dataclasses import dataclass

from sonoeye_runtime.arrays import Pixels


@dataclass(frozen=True)
class Screen:
    """A frame of an image or clip, or a page of a document."""

    number: int
    """From 1, as DICOM counts."""
    decode: Callable[[], Pixels]
    """Gives what the scanner showed. Call it before taking the next screen, or not at all."""
    is_page: bool = False
    """It does not continue the one before."""
