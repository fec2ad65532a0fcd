"""A rectangle on a screen."""

from dataclasses import dataclass

from sonoeye_runtime.arrays import Pixels


@dataclass(frozen=True)
class Box:
    """Pixels; the right and bottom edges are outside."""

    left: int
    top: int
    right: int
    bottom: int

    @property
    def width(self) -> int:
        return self.right - self.left

    @property
    def height(self) -> int:
        return self.bottom - self.top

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
