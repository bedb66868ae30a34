"""Turning a DICOM header into the header of a derived object."""

import itertools
from collections.abc import Sequence

from pydicom import Dataset, FileMetaDataset, uid

from whitener_edge.media.dicom.header import frame_count, frame_seconds, values_of
from whitener_edge.sdk.provenance import Provenance

# The defined terms for the lossy methods, from PS3.3 C.7.6.1.1.5.1.
_LOSSY = {
    **dict.fromkeys(uid.MPEGTransferSyntaxes, "ISO_14496_10"),
    **dict.fromkeys((uid.MPEG2MPML, uid.MPEG2MPMLF, uid.MPEG2MPHL, uid.MPEG2MPHLF), "ISO_13818_2"),
    **dict.fromkeys((uid.HEVCMP51, uid.HEVCM10P51), "ISO_23008_2"),
    **dict.fromkeys((uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit), "ISO_10918_1"),
    uid.JPEGLSNearLossless: "ISO_14495_1",
}
_LOSSY_IF_STATED = {uid.JPEG2000: "ISO_15444_1", uid.HTJ2K: "ISO_15444_15"}
_STALE = (
    "SmallestImagePixelValue", "LargestImagePixelValue", "SmallestPixelValueInSeries",
    "LargestPixelValueInSeries", "ExtendedOffsetTable", "ExtendedOffsetTableLengths",
    "EncapsulatedPixelDataValueTotalLength", "InstanceCreationDate", "InstanceCreationTime",
    "InstanceCreatorUID", "MACParametersSequence",
)  # fmt: skip
_LONGEST_NAME, _LONGEST_TEXT = 64, 1024


def note_first_coding(header: Dataset, length: int) -> None:
    """Record the input's own lossy coding, of `length` bytes, if its header does not."""
    syntax = header.file_meta.get("TransferSyntaxUID")
    is_stated = header.get("LossyImageCompression") == "01"
    if not (method := _LOSSY.get(syntax) or (is_stated and _LOSSY_IF_STATED.get(syntax))):
        return
    header.LossyImageCompression = "01"
    methods = values_of(header, "LossyImageCompressionMethod") or [method]
    header.LossyImageCompressionMethod = methods
    if len(ratios := values_of(header, "LossyImageCompressionRatio")) < len(methods):
        header.LossyImageCompressionRatio = [*ratios, _ratio(header, length)]


def note_coding(header: Dataset, syntax: uid.UID, length: int) -> None:
    """Each lossy coding has one method and one ratio (PS3.3 C.7.6.1.1.5.2)."""
    for keyword, value in (
        ("LossyImageCompressionMethod", _LOSSY[syntax]),
        ("LossyImageCompressionRatio", _ratio(header, length)),
    ):
        setattr(header, keyword, [*values_of(header, keyword), value])


def _ratio(header: Dataset, length: int) -> str:
    samples = header.Rows * header.Columns * header.SamplesPerPixel * frame_count(header)
    return f"{samples * header.BitsAllocated / 8 / max(1, length):.4g}"


def derive(header: Dataset, syntax: uid.UID, provenance: Provenance, checksum: str) -> None:
    """Change the header in place.

    The new UIDs are computed from the old ones and the provenance, so a series stays together.
    """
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
    header.SOPInstanceUID = _uid(source.ReferencedSOPInstanceUID, provenance.text, checksum)
    header.SeriesInstanceUID = _uid(header.get("SeriesInstanceUID") or checksum, provenance.text)

    # An enhanced object must stay primary.
    stage = "PRIMARY" if "Enhanced" in uid.UID(header.SOPClassUID).name else "SECONDARY"
    header.ImageType = ["DERIVED", stage, *values_of(header, "ImageType")[2:]]
    for element in header.iterall():
        if element.keyword == "FrameType" and element.VM > 1:
            element.value[0] = "DERIVED"
    description = provenance.after(header.get("DerivationDescription"))
    header.DerivationDescription = description[-_LONGEST_TEXT:]
    if provenance.is_denoised:
        header.DerivationCodeSequence = [
            *header.get("DerivationCodeSequence", []), _code("113087", "Smoothing")
        ]  # fmt: skip
    mark = "(denoised)" if provenance.is_denoised else "(not denoised)"
    name = str(header.get("SeriesDescription") or "")[: _LONGEST_NAME - len(mark) - 1]
    header.SeriesDescription = f"{name} {mark}".strip()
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


def keep_frames(header: Dataset, numbers: Sequence[int], count: int) -> None:
    """Describe only the frames with these numbers. Frames after a missing one keep their times."""
    seconds, pointers = frame_seconds(header, count), values_of(header, "FrameIncrementPointer")
    header.NumberOfFrames = len(numbers)
    for tag in (*pointers, "PerFrameFunctionalGroupsSequence"):
        if tag in header and len(values := values_of(header, tag)) == count:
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


def _uid(*sources: str) -> uid.UID:
    return uid.generate_uid(entropy_srcs=list(sources))


def _code(value: str, meaning: str) -> Dataset:
    code = Dataset()
    code.CodeValue, code.CodingSchemeDesignator, code.CodeMeaning = value, "DCM", meaning
    return code
