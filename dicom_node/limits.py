"""The largest input that is read. Each is far above what a scanner makes."""

from sonoeye_runtime.left_out import LeftOutError, Reason

OBJECT_BYTES = 1024 * 2**20
FRAME_PIXELS = 4096 * 4096
CLIP_FRAMES = 10_000
DISTINCT_FRAMES = 2_000
"""Of one object, counting each pane. The rest is a gap."""
PAGES = 100
EXAM_IMAGES = 500


def check_size(size: int) -> None:
    if size > OBJECT_BYTES:
        raise LeftOutError(Reason.TOO_LARGE, f"more than {OBJECT_BYTES // 2**20} MiB")


def check_frame_size(size: int) -> None:
    if size > 8 * FRAME_PIXELS:
        raise LeftOutError(Reason.TOO_LARGE, f"more than {FRAME_PIXELS // 2**17} MiB in a frame")


def check_shape(rows: int, columns: int, frames: int = 1) -> None:
    if rows * columns > FRAME_PIXELS:
        raise LeftOutError(Reason.TOO_LARGE, f"more than {FRAME_PIXELS:,} pixels in a frame")
    if frames > CLIP_FRAMES:
        raise LeftOutError(Reason.TOO_LARGE, f"more than {CLIP_FRAMES:,} frames")
