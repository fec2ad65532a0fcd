"""The frame that the reader yields."""

from dicom_node.reading import Frame

__all__ = ["Frame"]
