"""Puts the worker behind the listener, for which a scanner waits, without ever starving it."""

import ctypes
import os
import platform
import struct

_NICENESS = 10
_SLICE_NANOSECONDS = 100_000_000
_SCHED_SETATTR = {"x86_64": 314, "aarch64": 274}
"""System call numbers: neither Python nor an older C library wraps it."""


def yield_to_others() -> None:
    """For this thread and those that it starts.

    From Linux 6.12, a thread that wakes goes at once before any whose time slice is longer.
    An older kernel ignores the slice.
    """
    niceness = os.nice(_NICENESS)
    if call := _SCHED_SETATTR.get(platform.machine()):
        layout = struct.Struct("IIQiIQQQ")  # struct sched_attr
        asked = layout.pack(layout.size, os.SCHED_OTHER, 0, niceness, 0, _SLICE_NANOSECONDS, 0, 0)
        ctypes.CDLL(None).syscall(call, 0, asked, 0)
