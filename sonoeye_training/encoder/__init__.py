"""The image and text encoders, and their training."""
