"""Builds an FP16 plan from an FP32 graph, with TensorRT or TensorRT-RTX: they share one API."""

import importlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx

from engines.cuda import gpu_name
from engines.half import to_half
from engines.interface import EngineError

_MODULES = ("tensorrt", "tensorrt_rtx", "tensorrt_rtx_bindings")
_USUAL_ROWS = 8


@dataclass(frozen=True)
class Library:
    api: Any
    logger: Any

    @property
    def version(self) -> str:
        return f"{self.api.__name__.removesuffix('_bindings')}-{self.api.__version__}"


def load_library() -> Library:
    reasons = []
    for name in _MODULES:
        try:
            api = importlib.import_module(name)
        except (ImportError, OSError) as error:
            reasons.append(str(error))
        else:
            return Library(api, api.Logger(api.Logger.ERROR))
    raise EngineError(f"install the tensorrt or the tensorrt-rtx extra ({'; '.join(reasons)})")


def parse_network(library: Library, builder: Any, graph: Path) -> tuple[Any, Any]:
    """The network, and its parser, which owns the weights and must outlive the build."""
    network = builder.create_network(
        1 << int(library.api.NetworkDefinitionCreationFlag.STRONGLY_TYPED)
    )
    parser = library.api.OnnxParser(network, library.logger)
    if not parser.parse(to_half(onnx.load(graph)).SerializeToString()):
        raise EngineError(f"TensorRT cannot read {graph}: {parser.get_error(0)}")
    return network, parser


def build_plan(library: Library, graph: Path, most_rows: int) -> bytes:
    try:
        builder = library.api.Builder(library.logger)
    except (TypeError, RuntimeError) as error:
        raise EngineError(f"TensorRT cannot start: {error}") from error
    network, _parser = parse_network(library, builder, graph)
    source, profile = network.get_input(0), builder.create_optimization_profile()
    row = tuple(source.shape)[1:]
    profile.set_shape(source.name, (1, *row), (_USUAL_ROWS, *row), (most_rows, *row))
    config = builder.create_builder_config()
    config.add_optimization_profile(profile)
    if hasattr(library.api, "ComputeCapability"):
        _configure_rtx(library.api, config)
    if (plan := builder.build_serialized_network(network, config)) is None:
        raise EngineError(f"TensorRT could not build {graph}")
    return bytes(plan)


def _configure_rtx(api: Any, config: Any) -> None:
    config.set_flag(api.BuilderFlag.REQUIRE_USER_ALLOCATION)  # or it cannot be in a CUDA graph
    with suppress(EngineError):
        gpu_name()
        # Without a GPU to name, it builds for every card but Turing's.
        config.num_compute_capabilities = 1
        config.set_compute_capability(api.ComputeCapability.CURRENT, 0)
