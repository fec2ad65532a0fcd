"""The few CUDA runtime calls that an engine needs, without torch."""

import ctypes
import math
import weakref
from typing import Any

import numpy as np

from engines.interface import EngineError


def runtime() -> Any:
    try:
        from cuda.bindings import runtime
    except ImportError:
        raise EngineError("neither the tensorrt nor the tensorrt-rtx extra is installed") from None
    return runtime


def call(function: str, *arguments: object) -> Any:
    try:
        status, *results = getattr(runtime(), function)(*arguments)
    except RuntimeError as error:  # there is no driver to load
        raise EngineError(f"no GPU can be used ({error})") from error
    if status:
        raise EngineError(f"no GPU can be used ({function}: {status.name})")
    return results[0] if results else None


def gpu_name() -> str:
    device = call("cudaGetDeviceProperties", 0)
    return f"{device.name.decode()}, compute capability {device.major}.{device.minor}"


class DeviceMemory:
    def __init__(self, size: int) -> None:
        self.address: int = call("cudaMalloc", max(1, size))
        weakref.finalize(self, runtime().cudaFree, self.address)


class Buffer(DeviceMemory):
    """Memory on the GPU, with a pinned twin on the host."""

    def __init__(self, shape: tuple[int, ...], kind: np.dtype[Any]) -> None:
        size = math.prod(shape) * kind.itemsize
        super().__init__(size)
        pinned = call("cudaMallocHost", size)
        weakref.finalize(self, runtime().cudaFreeHost, pinned)
        self.host = np.frombuffer(memoryview((ctypes.c_byte * size).from_address(pinned)), kind)

    def upload(self, count: int, stream: object) -> None:
        self._copy(self.address, self.host.ctypes.data, count, stream)

    def download(self, count: int, stream: object) -> None:
        self._copy(self.host.ctypes.data, self.address, count, stream)

    def _copy(self, target: int, source: int, count: int, stream: object) -> None:
        direction = runtime().cudaMemcpyKind.cudaMemcpyDefault
        call("cudaMemcpyAsync", target, source, count * self.host.itemsize, direction, stream)
