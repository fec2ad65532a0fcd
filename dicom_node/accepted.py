"""The classes that the node assesses, and the transfer syntaxes that it decodes."""

from pydicom import uid
from pydicom.uid import UID

RETIRED_CLASSES = {
    "RetiredUltrasoundImage": UID("1.2.840.10008.5.1.4.1.1.6"),
    "RetiredUltrasoundMultiFrameImage": UID("1.2.840.10008.5.1.4.1.1.3"),
}
ULTRASOUND_CLASSES = (
    uid.UltrasoundImageStorage,
    uid.UltrasoundMultiFrameImageStorage,
    *RETIRED_CLASSES.values(),
)
CAPTURE_CLASSES = (
    uid.SecondaryCaptureImageStorage,
    uid.MultiFrameGrayscaleByteSecondaryCaptureImageStorage,
    uid.MultiFrameGrayscaleWordSecondaryCaptureImageStorage,
    uid.MultiFrameTrueColorSecondaryCaptureImageStorage,
)
PHOTOGRAPH_CLASSES = (
    uid.OphthalmicPhotography8BitImageStorage,
    uid.OphthalmicPhotography16BitImageStorage,
    uid.OphthalmicTomographyImageStorage,
    uid.VLPhotographicImageStorage,
)

# A sender that offers several gets the first: it is never asked to compress, or to lose detail.
STILL_SYNTAXES = (
    uid.ExplicitVRLittleEndian,
    uid.ImplicitVRLittleEndian,
    uid.ExplicitVRBigEndian,
    uid.DeflatedExplicitVRLittleEndian,
    uid.RLELossless,
    uid.JPEGLosslessSV1,
    uid.JPEGLossless,
    uid.JPEGLSLossless,
    uid.JPEG2000Lossless,
    uid.JPEGLSNearLossless,
    uid.JPEG2000,
    uid.JPEGBaseline8Bit,
    uid.JPEGExtended12Bit,
)
VIDEO_SYNTAXES = (
    *(uid.MPEG2MPML, uid.MPEG2MPMLF, uid.MPEG2MPHL, uid.MPEG2MPHLF),
    *(uid.MPEG4HP41, uid.MPEG4HP41F, uid.MPEG4HP41BD, uid.MPEG4HP41BDF),
    *(uid.MPEG4HP422D, uid.MPEG4HP422DF),
)
SYNTAXES = STILL_SYNTAXES + VIDEO_SYNTAXES
