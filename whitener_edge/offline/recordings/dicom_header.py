"""Turning a DICOM header into that of an object derived from it."""

import itertools
from collections.abc import Sequence

from pydicom import Dataset, FileMetaDataset, uid
from pydicom.multival import MultiValue

_LOSSY = (
    uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit, uid.JPEGLSNearLossless, *uid.MPEGTransferSyntaxes
)  # fmt: skip
_STALE = (
    "SmallestImagePixelValue", "LargestImagePixelValue", "SmallestPixelValueInSeries",
    "LargestPixelValueInSeries", "ExtendedOffsetTable", "ExtendedOffsetTableLengths",
    "EncapsulatedPixelDataValueTotalLength", "InstanceCreationDate", "InstanceCreationTime",
    "InstanceCreatorUID", "MACParametersSequence",
)  # fmt: skip
_MARK = "(denoised)"
_LONGEST_NAME, _LONGEST_TEXT = 64, 1024


def derive(header: Dataset, syntax: uid.UID, provenance: str, checksum: str) -> None:
    """In place. The new UIDs follow from the old ones and the work, so a series stays together."""
    source = Dataset()
    source.ReferencedSOPClassUID = (
        header.get("SOPClassUID") or header.file_meta.MediaStorageSOPClassUID
    )
    source.ReferencedSOPInstanceUID = header.get("SOPInstanceUID", "")
    source.PurposeOfReferenceCodeSequence = [
        _code("121322", "Source image for image processing operation")
    ]
    header.SourceImageSequence = [source]
    header.SOPClassUID = source.ReferencedSOPClassUID
    header.SOPInstanceUID = _uid(source.ReferencedSOPInstanceUID, provenance, checksum)
    header.SeriesInstanceUID = _uid(header.get("SeriesInstanceUID") or checksum, provenance)

    # An enhanced object must stay primary.
    stage = "PRIMARY" if "Enhanced" in uid.UID(header.SOPClassUID).name else "SECONDARY"
    header.ImageType = ["DERIVED", stage, *_values(header, "ImageType")[2:]]
    for element in header.iterall():
        if element.keyword == "FrameType" and element.VM > 1:
            element.value[0] = "DERIVED"
    steps = filter(None, [header.get("DerivationDescription"), provenance])
    header.DerivationDescription = "; ".join(steps)[-_LONGEST_TEXT:]
    header.DerivationCodeSequence = [
        *header.get("DerivationCodeSequence", []), _code("113087", "Smoothing")
    ]  # fmt: skip
    name = str(header.get("SeriesDescription") or "")[: _LONGEST_NAME - len(_MARK) - 1]
    header.SeriesDescription = f"{name} {_MARK}".strip()
    if header.file_meta.get("TransferSyntaxUID") in _LOSSY:
        header.LossyImageCompression = "01"
    for keyword in _STALE:
        header.pop(keyword, None)
    header.preamble = None  # it may hold a TIFF header
    header.file_meta = FileMetaDataset()
    header.file_meta.TransferSyntaxUID = syntax


def describe_as_rgb(header: Dataset) -> None:
    if header.PhotometricInterpretation == "PALETTE COLOR":
        for element in list(header):
            if "PaletteColorLookupTable" in element.keyword:
                del header[element.tag]
        header.BitsAllocated, header.BitsStored, header.HighBit = 8, 8, 7
    header.PhotometricInterpretation, header.SamplesPerPixel = "RGB", 3
    header.PlanarConfiguration = 0


def frame_seconds(header: Dataset, count: int) -> list[float] | None:
    steps = _values(header, "FrameTimeVector")
    if not steps and header.get("FrameTime"):
        steps = [0] + [header.FrameTime] * (count - 1)
    if len(steps) != count:
        return None
    return list(itertools.accumulate(float(step or 0) / 1000 for step in steps))


def keep_frames(header: Dataset, numbers: Sequence[int], count: int) -> None:
    """Frames after a missing one keep their times."""
    seconds, pointers = frame_seconds(header, count), _values(header, "FrameIncrementPointer")
    header.NumberOfFrames = len(numbers)
    for tag in (*pointers, "PerFrameFunctionalGroupsSequence"):
        if tag in header and len(values := _values(header, tag)) == count:
            header[tag].value = [values[number] for number in numbers]
    if seconds and numbers[-1] >= len(numbers):
        times = [1000 * seconds[number] for number in numbers]
        header.FrameTimeVector = ["0", *(f"{b - a:.8g}" for a, b in itertools.pairwise(times))]
        header.FrameDelay = f"{float(header.get('FrameDelay') or 0) + times[0]:.8g}"
        constant, vector = header.pop("FrameTime", None), header["FrameTimeVector"].tag
        if constant:
            header.FrameIncrementPointer = [
                vector if tag == constant.tag else tag for tag in pointers
            ]


def _values(header: Dataset, tag: str | int) -> list:  # type: ignore[type-arg]
    value = header[tag].value if tag in header else None
    if isinstance(value, bytes):  # a list of over 64 kB is stored as unknown
        return list(value.decode().split("\\"))
    if isinstance(value, Sequence | MultiValue) and not isinstance(value, str):
        return list(value)
    return [] if value in (None, "") else [value]


def _uid(*sources: str) -> uid.UID:
    return uid.generate_uid(entropy_srcs=list(sources))


def _code(value: str, meaning: str) -> Dataset:
    code = Dataset()
    code.CodeValue, code.CodingSchemeDesignator, code.CodeMeaning = value, "DCM", meaning
    return code
