"""Reading a DICOM header, and turning it into that of an object derived from it."""

import hashlib
import itertools
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from pydicom import Dataset, FileMetaDataset, dcmread, uid
from pydicom.multival import MultiValue

from whitener_edge.arrays import Array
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
_SERIES = ("PatientID", "PatientName", "StudyInstanceUID", "SeriesInstanceUID")
_TIMES = ("FrameTime", "FrameTimeVector", "CineRate")
_PADDING = (
    ("PixelPaddingValue", "PixelPaddingRangeLimit"),
    ("FloatPixelPaddingValue", "FloatPixelPaddingRangeLimit"),
    ("DoubleFloatPixelPaddingValue", "DoubleFloatPixelPaddingRangeLimit"),
)
_STALE = (
    "SmallestImagePixelValue", "LargestImagePixelValue", "SmallestPixelValueInSeries",
    "LargestPixelValueInSeries", "ExtendedOffsetTable", "ExtendedOffsetTableLengths",
    "EncapsulatedPixelDataValueTotalLength", "InstanceCreationDate", "InstanceCreationTime",
    "InstanceCreatorUID", "MACParametersSequence",
)  # fmt: skip
_LONGEST_NAME, _LONGEST_TEXT = 64, 1024


def series_of(path: Path) -> str:
    """The same only for files of one patient, study and series."""
    facts = [str(path)]
    with suppress(Exception):  # a damaged file is named when its turn comes
        header = dcmread(path, stop_before_pixels=True, force=True, specific_tags=list(_SERIES))
        if header.get("SeriesInstanceUID"):
            facts = [str(header.get(keyword)) for keyword in _SERIES]
    return hashlib.sha256(ascii(facts).encode()).hexdigest()


def frame_count(header: Dataset) -> int:
    try:
        return int(header.get("NumberOfFrames") or 1)
    except (TypeError, ValueError) as error:
        raise ValueError("its NumberOfFrames is not a number") from error


def is_video(header: Dataset) -> bool:
    """Whether its frames follow each other in time."""
    kind = uid.UID(header.get("SOPClassUID") or "").name
    return "Video" in kind or any(header.get(keyword) for keyword in _TIMES)


def padding_in(samples: Array, header: Dataset) -> Array | None:
    """Which samples lie outside the picture, if the header names any."""
    for keywords in _PADDING:
        ends = [end for end in map(header.get, keywords) if isinstance(end, int | float)]
        if samples.dtype.kind == "i":  # some writers state a negative value as an unsigned one
            ends = [end - 2**16 * (end >= 2**15) for end in ends]
        if ends:
            return (samples >= min(ends)) & (samples <= max(ends))
    return None


def note_first_coding(header: Dataset, length: int) -> None:
    """Record the input's own lossy coding, of `length` bytes, if its header does not."""
    syntax = header.file_meta.get("TransferSyntaxUID")
    is_stated = header.get("LossyImageCompression") == "01"
    if not (method := _LOSSY.get(syntax) or (is_stated and _LOSSY_IF_STATED.get(syntax))):
        return
    header.LossyImageCompression = "01"
    methods = _values(header, "LossyImageCompressionMethod") or [method]
    header.LossyImageCompressionMethod = methods
    if len(ratios := _values(header, "LossyImageCompressionRatio")) < len(methods):
        header.LossyImageCompressionRatio = [*ratios, _ratio(header, length)]


def note_coding(header: Dataset, syntax: uid.UID, length: int) -> None:
    """Each lossy coding has one method and one ratio (PS3.3 C.7.6.1.1.5.2)."""
    for keyword, value in (
        ("LossyImageCompressionMethod", _LOSSY[syntax]),
        ("LossyImageCompressionRatio", _ratio(header, length)),
    ):
        setattr(header, keyword, [*_values(header, keyword), value])


def _ratio(header: Dataset, length: int) -> str:
    samples = header.Rows * header.Columns * header.SamplesPerPixel * frame_count(header)
    return f"{samples * header.BitsAllocated / 8 / max(1, length):.4g}"


def derive(header: Dataset, syntax: uid.UID, provenance: Provenance, checksum: str) -> None:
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
    header.SOPInstanceUID = _uid(source.ReferencedSOPInstanceUID, provenance.text, checksum)
    header.SeriesInstanceUID = _uid(header.get("SeriesInstanceUID") or checksum, provenance.text)

    # An enhanced object must stay primary.
    stage = "PRIMARY" if "Enhanced" in uid.UID(header.SOPClassUID).name else "SECONDARY"
    header.ImageType = ["DERIVED", stage, *_values(header, "ImageType")[2:]]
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
