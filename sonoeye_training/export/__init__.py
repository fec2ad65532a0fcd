"""From torch modules to a bundle's ONNX graphs."""
