"""A rectangle on a screen."""

from collections.abc import Collection
from dataclasses import astuple, dataclass

from sonoeye_runtime.arrays import Pixels


@dataclass(frozen=True)
class Box:
    """Pixels; the right and bottom edges are outside."""

    left: int
    top: int
    right: int
    bottom: int

    @staticmethod
    def of(pixels: Pixels) -> "Box":
        """The whole picture."""
        return Box(0, 0, pixels.shape[1], pixels.shape[0])

    @staticmethod
    def around(boxes: Collection["Box"]) -> "Box":
        lefts, tops, rights, bottoms = zip(*(astuple(box) for box in boxes), strict=True)
        return Box(min(lefts), min(tops), max(rights), max(bottoms))

    @property
    def width(self) -> int:
        return self.right - self.left

    @property
    def height(self) -> int:
        return self.bottom - self.top

    @property
    def centre(self) -> tuple[float, float]:
        return (self.left + self.right) / 2, (self.top + self.bottom) / 2

    @property
    def area(self) -> int:
        return max(0, self.width) * max(0, self.height)

    def within(self, other: "Box") -> "Box":
        """The part that both share, which may have no area."""
        left, top = max(self.left, other.left), max(self.top, other.top)
        right, bottom = min(self.right, other.right), min(self.bottom, other.bottom)
        return Box(left, top, max(left, right), max(top, bottom))

    def overlap(self, other: "Box") -> float:
        """The share of the smaller box that lies in the larger."""
        return self.within(other).area / max(1, min(self.area, other.area))

    def grown(self, margin: int) -> "Box":
        return Box(self.left - margin, self.top - margin, self.right + margin, self.bottom + margin)

    def cut(self, pixels: Pixels) -> Pixels:
        return pixels[self.top : self.bottom, self.left : self.right]

    def moved(self, right: int, down: int) -> "Box":
        return Box(self.left + right, self.top + down, self.right + right, self.bottom + down)

    def fitted(self, size: int) -> "Box":
        """Where this box lies once scaled, in proportion, to the middle of a square."""
        scale = size / max(self.width, self.height)
        width, height = max(1, round(self.width * scale)), max(1, round(self.height * scale))
        left, top = (size - width) // 2, (size - height) // 2
        return Box(left, top, left + width, top + height)
