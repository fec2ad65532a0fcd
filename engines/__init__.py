"""Runs a bundle's graphs: TensorRT FP16 on a GPU, ONNX Runtime on the CPU."""

import os

# ONNX Runtime uploads telemetry unless this is set before it loads.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
