"""DICOM over the network: the listener, and the ways to send and fetch."""
