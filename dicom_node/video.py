"""Frames of a video stream, whether an exported clip or DICOM's MPEG-2 and H.264."""

import os
from collections.abc import Iterator
from typing import IO

import cv2

from dicom_node import limits
from dicom_node.screens import Screen

# FFmpeg also opens playlists, which name other files and hosts.
os.environ["OPENCV_FFMPEG_CAPTURE_OPTIONS"] = "format_whitelist;avi,mov,mpeg,mpegts,mpegvideo,h264"
os.environ["OPENCV_FFMPEG_LOGLEVEL"] = "-8"
_ONE_THREAD = [cv2.CAP_PROP_N_THREADS, 1]


def video_screens(stream: IO[bytes], promised: int | None = None) -> Iterator[Screen]:
    """`promised` is the DICOM header's count of frames; an exported clip has its own."""
    stream.seek(0)
    video = cv2.VideoCapture(stream, cv2.CAP_FFMPEG, _ONE_THREAD)  # type: ignore[call-overload]
    try:
        if not video.isOpened():
            raise ValueError("the video cannot be opened")
        promised, total = promised or int(video.get(cv2.CAP_PROP_FRAME_COUNT)), 0
        rows, columns = video.get(cv2.CAP_PROP_FRAME_HEIGHT), video.get(cv2.CAP_PROP_FRAME_WIDTH)
        limits.check_shape(int(rows), int(columns), promised)
        while video.grab():
            total += 1
            limits.check_shape(int(rows), int(columns), total)
            yield Screen(total, lambda: cv2.cvtColor(video.retrieve()[1], cv2.COLOR_BGR2RGB))
    finally:
        video.release()
    if total < promised - 1:  # containers that work their count out from a duration are one off
        raise EOFError("the video is cut short")
