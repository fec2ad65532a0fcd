"""Images in and results out: everything that knows DICOM."""
