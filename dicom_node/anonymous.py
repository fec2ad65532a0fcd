"""A cropped scan as a new DICOM image, with nothing of the header that it came with."""

import numpy as np
from pydicom import uid
from pydicom.dataset import Dataset, FileMetaDataset

from dicom_node.regions import region_item
from sonoeye_runtime.arrays import Pixels
from sonoeye_runtime.box import Box


def anonymous_scan(pixels: Pixels, *, synthetic: bool) -> Dataset:
    scan = Dataset()
    scan.file_meta = FileMetaDataset()
    scan.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    scan.SOPClassUID, scan.Modality = uid.UltrasoundImageStorage, "US"
    scan.StudyInstanceUID, scan.SeriesInstanceUID = uid.generate_uid(None), uid.generate_uid(None)
    scan.PatientIdentityRemoved = "YES"
    if synthetic:
        scan.SyntheticData = "YES"
    # All of it is tissue, so that it is not cropped a second time.
    scan.SequenceOfUltrasoundRegions = [region_item(Box(0, 0, pixels.shape[1], len(pixels)))]
    scan.set_pixel_data(
        np.ascontiguousarray(pixels), "RGB" if pixels.ndim == 3 else "MONOCHROME2", 8
    )
    return scan
