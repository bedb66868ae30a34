"""DICOM inputs for the tests."""

import cv2
import numpy as np
import pydicom
from pydicom import uid
from pydicom.encaps import encapsulate


def dataset(frames, model="RGB", bits=None, **more):
    frames, data = np.asarray(frames), pydicom.Dataset()
    data.file_meta = pydicom.FileMetaDataset()
    data.set_pixel_data(
        frames[0] if len(frames) == 1 else frames, model, bits or 8 * frames.itemsize
    )
    data.update(
        {
            "SOPClassUID": uid.VideoEndoscopicImageStorage, "SpecificCharacterSet": "ISO_IR 100",
            "StudyInstanceUID": "1.2.3", "SeriesInstanceUID": "1.2.3.4", "PatientName": "Étude^7",
            "ImageType": ["ORIGINAL", "PRIMARY"], "FrameTime": 250,
            "FrameIncrementPointer": "FrameTime", **more,
        }
    )  # fmt: skip
    return data


def encapsulated(data, syntax, parts, model=None, **how):
    data.PixelData = encapsulate(parts, **how)
    data["PixelData"].VR, data["PixelData"].is_undefined_length = "OB", True
    data.file_meta.TransferSyntaxUID = syntax
    data.PhotometricInterpretation = model or data.PhotometricInterpretation
    return data


def jpeg_dataset(pictures, **how):
    parts = [cv2.imencode(".jpg", each)[1].tobytes() for each in pictures]
    return encapsulated(dataset(pictures), uid.JPEGBaseline8Bit, parts, "YBR_FULL_422", **how)
