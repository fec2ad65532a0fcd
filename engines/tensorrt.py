"""Runs a TensorRT plan, with buffers allocated once and CUDA graphs for small batches."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from engines import cuda
from engines.building import Library
from engines.interface import EngineError, Outputs

_MOST_ROWS_IN_A_CUDA_GRAPH = 8
"""Above this, launching the kernels is a small part of the time."""


class TensorRTGraph:
    def __init__(self, library: Library, plan: bytes, most_rows: int) -> None:
        self.most_rows, self._api = most_rows, library.api
        self._runtime = library.api.Runtime(library.logger)
        self._engine = engine = self._runtime.deserialize_cuda_engine(plan)
        if engine is None:
            raise EngineError("TensorRT cannot load the engine on this GPU")
        self._stream = cuda.call("cudaStreamCreate")
        self._scratch = cuda.DeviceMemory(engine.device_memory_size_v2)
        names = [engine.get_tensor_name(index) for index in range(engine.num_io_tensors)]
        (self._input,) = (n for n in names if engine.get_tensor_mode(n).name == "INPUT")
        self._buffers = {
            name: cuda.Buffer(
                tuple(most_rows if size < 0 else size for size in engine.get_tensor_shape(name)),
                np.dtype(library.api.nptype(engine.get_tensor_dtype(name))),
            )
            for name in names
        }
        self._general = self._context()
        # A CUDA graph holds on to its context's shapes, so each has a context of its own.
        self._captured: dict[int, tuple[Any, Any]] = {}

    def run(self, rows: NDArray[Any]) -> Outputs:
        self._buffers[self._input].host[: rows.size] = rows.ravel()
        if len(rows) > _MOST_ROWS_IN_A_CUDA_GRAPH:
            self._enqueue(context := self._shaped(self._general, rows.shape))
        else:
            if len(rows) not in self._captured:
                self._captured[len(rows)] = self._capture(rows.shape)
            context, graph = self._captured[len(rows)]
            cuda.call("cudaGraphLaunch", graph, self._stream)
        cuda.call("cudaStreamSynchronize", self._stream)
        return {
            name: self._buffers[name].host[: math.prod(shape)].reshape(shape).copy()
            for name, shape in self._output_shapes(context).items()
        }

    def _context(self) -> Any:
        config = self._engine.create_runtime_config()
        strategy = self._api.ExecutionContextAllocationStrategy.USER_MANAGED
        config.set_execution_context_allocation_strategy(strategy)
        if (context := self._engine.create_execution_context(config)) is None:
            raise EngineError("TensorRT cannot run the engine on this GPU")
        context.set_device_memory(self._scratch.address, self._engine.device_memory_size_v2)
        for name, buffer in self._buffers.items():
            context.set_tensor_address(name, buffer.address)
        return context

    def _shaped(self, context: Any, shape: tuple[int, ...]) -> Any:
        if not context.set_input_shape(self._input, shape):
            raise EngineError(f"the engine takes no input of shape {shape}")
        return context

    def _output_shapes(self, context: Any) -> dict[str, tuple[int, ...]]:
        return {n: tuple(context.get_tensor_shape(n)) for n in self._buffers if n != self._input}

    def _enqueue(self, context: Any) -> None:
        count = math.prod(context.get_tensor_shape(self._input))
        self._buffers[self._input].upload(count, self._stream)
        if not context.execute_async_v3(int(self._stream)):
            raise EngineError("TensorRT failed to run the engine")
        for name, shape in self._output_shapes(context).items():
            self._buffers[name].download(math.prod(shape), self._stream)

    def _capture(self, shape: tuple[int, ...]) -> tuple[Any, Any]:
        context = self._shaped(self._context(), shape)
        self._enqueue(context)  # the first run after a new shape does work that cannot be captured
        cuda.call("cudaStreamSynchronize", self._stream)
        mode = cuda.runtime().cudaStreamCaptureMode.cudaStreamCaptureModeThreadLocal
        cuda.call("cudaStreamBeginCapture", self._stream, mode)
        try:
            self._enqueue(context)
        finally:
            graph = cuda.call("cudaStreamEndCapture", self._stream)
        return context, cuda.call("cudaGraphInstantiate", graph, 0)
