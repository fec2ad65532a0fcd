"""Runs a bundle's graphs behind one interface: TensorRT FP16, or ONNX Runtime on the CPU."""
