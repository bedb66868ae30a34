"""From a DICOM frame as it is stored to its samples, grey or RGB."""

import io
import struct

import cv2
import imagecodecs
import numpy as np
from PIL import Jpeg2KImagePlugin
from pydicom import uid
from pydicom.encaps import encapsulate
from pydicom.pixels.decoders.base import get_decoder
from pydicom.pixels.utils import as_pixel_options

from whitener_edge.arrays import Array
from whitener_edge.errors import FrameError
from whitener_edge.offline.recordings.dicom_file import DicomFile
from whitener_edge.runtime.pictures.single_page import check_jpeg

# pydicom's codec for these is slow, and under the GPL.
_RARER_JPEG = (uid.JPEGExtended12Bit, uid.JPEGLossless, uid.JPEGLosslessSV1)
# Others may be installed, but one is slow, and one stops the whole job on a damaged frame.
_PLUGINS = {uid.JPEGBaseline8Bit: "pillow", uid.RLELossless: "pydicom"}
_FRAME_HEADERS = {*range(0xC0, 0xD0), 0xF7} - {0xC4, 0xC8, 0xCC}  # JPEG's markers, and JPEG-LS's
_CHROMA = np.array([[0, 1.402], [-0.114 * 1.772 / 0.587, -0.299 * 1.402 / 0.587], [1.772, 0]])
_YBR_TO_RGB = np.column_stack([np.ones(3), _CHROMA, 0.5 - 128 * _CHROMA.sum(1)])


class FrameDecoder:
    def __init__(self, file: DicomFile) -> None:
        self._syntax, self._header = file.syntax, file.header
        self._options = as_pixel_options(
            file.header, number_of_frames=1, pixel_keyword="PixelData", pixel_vr=file.pixel_vr
        )
        self._options.pop("extended_offsets", None)
        is_rare = file.syntax in _RARER_JPEG
        if is_rare:
            model = file.header.PhotometricInterpretation.removesuffix("_422")
            self._options |= {"planar_configuration": 0, "photometric_interpretation": model}
        try:
            self._decoder = get_decoder(uid.ExplicitVRLittleEndian if is_rare else file.syntax)
        except NotImplementedError as error:
            raise FrameError(f"it is stored as {file.syntax.name}, which has no codec") from error
        if not self._decoder.is_available:
            raise FrameError(f'{file.syntax.name} needs a codec: run pip install ".[dicom]"')

    def __call__(self, content: bytes) -> Array:
        syntax, header = self._syntax, self._header
        is_picture = syntax.is_encapsulated and syntax != uid.RLELossless
        if is_picture and _size_of(content) != (header.Rows, header.Columns):
            raise ValueError("a frame has another size than the header states")
        if (
            syntax in (uid.JPEGBaseline8Bit, *_RARER_JPEG)
            and b"\xff\xd9" not in content.rstrip(b"\0")[-64:]
        ):
            raise ValueError("a frame is cut short")
        if syntax == uid.JPEGBaseline8Bit:
            check_jpeg(content)
        if syntax in _RARER_JPEG:
            # The same space on both sides leaves the colours as stored, for the header to explain.
            space = "YCbCr" if header.SamplesPerPixel == 3 else None
            samples = imagecodecs.jpeg8_decode(content, colorspace=space, outcolorspace=space)
            content = samples.astype(f"<u{header.BitsAllocated // 8}").tobytes()
        elif syntax.is_encapsulated:
            content = encapsulate([content])
        raw = header.BitsAllocated == 8  # pydicom's conversion takes as long as denoising
        samples, facts = self._decoder.as_array(
            content, raw=raw, decoding_plugin=_PLUGINS.get(syntax, ""), **self._options
        )
        if raw and facts["photometric_interpretation"] in ("YBR_FULL", "YBR_FULL_422"):
            samples = (
                cv2.transform(samples.astype(np.float32), _YBR_TO_RGB).clip(0, 255).astype(np.uint8)
            )
        return samples


def _size_of(content: bytes) -> tuple[int, ...]:
    """Of a compressed frame. Its decoder would allocate whatever it claims."""
    if not content.startswith(b"\xff\xd8"):
        return Jpeg2KImagePlugin.Jpeg2KImageFile(io.BytesIO(content)).size[::-1]
    place = 2
    while (marker := content[place + 1]) not in _FRAME_HEADERS:
        place += 1 if marker == 0xFF else 2 + struct.unpack_from(">H", content, place + 2)[0]
    return struct.unpack_from(">HH", content, place + 5)
