"""Frames of a video stream, whether an exported clip or DICOM's MPEG-2 and H.264."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager

import cv2

from dicom_node import limits
from dicom_node.frames import Decoded, spread

# FFmpeg also opens playlists, which name other files and hosts.
os.environ["OPENCV_FFMPEG_CAPTURE_OPTIONS"] = "format_whitelist;avi,mov,mpeg,mpegts,mpegvideo,h264"
os.environ["OPENCV_FFMPEG_LOGLEVEL"] = "-8"


def decode_video(stream: io.BufferedIOBase, promised: int | None = None) -> Decoded:
    """`promised` is the DICOM header's count of frames; an exported clip has its own."""
    with _opened(stream) as video:
        promised = promised or int(video.get(cv2.CAP_PROP_FRAME_COUNT))
        rows, columns = video.get(cv2.CAP_PROP_FRAME_HEIGHT), video.get(cv2.CAP_PROP_FRAME_WIDTH)
        total = 0
        limits.check_shape(int(rows), int(columns), promised)
        while video.grab():  # a count is only sure once the stream is played
            total += 1
            limits.check_shape(int(rows), int(columns), total)
    wanted, pictures = spread(total), {}
    with _opened(stream) as video:
        for number in range(1, total + 1):
            if video.grab() and number in wanted:
                pictures[number] = cv2.cvtColor(video.retrieve()[1], cv2.COLOR_BGR2RGB)
    # Containers that work their count out from a duration are often one off.
    return Decoded(pictures, total, damaged=total < promised - 1)


@contextmanager
def _opened(stream: io.BufferedIOBase) -> Iterator[cv2.VideoCapture]:
    stream.seek(0)
    video = cv2.VideoCapture(stream, cv2.CAP_FFMPEG, [])  # type: ignore[call-overload]
    try:
        if not video.isOpened():
            raise ValueError("the video cannot be opened")
        yield video
    finally:
        video.release()
