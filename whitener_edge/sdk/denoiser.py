"""`Denoiser`: a model on a backend, with its controls."""

from dataclasses import asdict, replace
from typing import Any, cast

from whitener_edge.arguments import AnyPath, check_choice, check_flags
from whitener_edge.errors import ArgumentError
from whitener_edge.frames.blend import FULL_BLEND, Blend, Box
from whitener_edge.frames.fields import Field
from whitener_edge.frames.pixel_layouts import DEVICE_FORMATS, PixelLayout
from whitener_edge.resources import Resource
from whitener_edge.runtime.bundle import Bundle
from whitener_edge.runtime.runners.denoiser import DenoiserRunner
from whitener_edge.runtime.runners.temporal import TemporalRunner
from whitener_edge.sdk.controls import Adjustable
from whitener_edge.sdk.loading import load, load_temporal
from whitener_edge.sdk.options import ModelOptions, Temporal
from whitener_edge.sdk.pickling import restored
from whitener_edge.sdk.stream import Stream


class Denoiser(Adjustable, Resource):
    """A blind denoiser: it needs no noise level. Threads may share one.

    It can be pickled, so it also works in a pool of processes or a DataLoader.

    Args:
        model: a shipped model's name, or a bundle's folder.
        backend: "auto", "tensorrt", "torch" or "onnxruntime".
        precision: "auto", "int8", "fp16" or "fp32".
        strength: from 0 (exactly the input) to 1 (fully denoised).
        channels: "bgr" or "rgb", the channel order of colour frames.
        bit_depth: how many low bits of a uint16 frame are used, 8 to 16. If it is given, a larger
            value in a frame is an error.
        temporal: whether streams use earlier frames. It may also be a temporal model's folder.
        threads: CPU threads for one call. The default is one per core, up to eight.
        pixel_format: "nv12", "i420", "yuyv", "uyvy", "bayer_rggb", "bayer_bggr", "bayer_grbg" or
            "bayer_gbrg", if frames are not BGR, RGB or grey. They are shaped as OpenCV has them.
        yuv: the colour matrix of YUV frames: "bt601", "bt709" or "bt2020". Add "-full" for the full
            range, as in "bt601-full".
        black_level: the value of black in Bayer frames. By default it is found in the frames.
        region: x, y, width and height. Every pixel outside comes back exactly.
        chroma_strength: the strength for colour noise alone. None follows `strength`.
        temporal_strength: how much of the gain from earlier frames is used. 0 is single frames.

    Attributes:
        strength, chroma_strength, temporal_strength, region: any thread may set these at any time.
        info: the model, backend, device and precision that are in use.

    Raises:
        ArgumentError: an argument has a wrong value or type.
        NotFoundError: there is no such model.
        BundleError: the bundle is damaged, or is from a later release.
        BackendError: the named backend or precision cannot run here.
    """

    def __init__(
        self,
        model: AnyPath = "fast",
        backend: str = "auto",
        precision: str = "auto",
        strength: float = 1.0,
        *,
        channels: str = "bgr",
        bit_depth: int | None = None,
        temporal: Temporal = True,
        threads: int | None = None,
        pixel_format: str | None = None,
        yuv: str = "bt601",
        black_level: int | None = None,
        region: Box | None = None,
        chroma_strength: float | None = None,
        temporal_strength: float = 1.0,
    ) -> None:
        options = ModelOptions.checked(
            model, backend, precision, strength, channels, bit_depth, temporal, threads
        )
        if pixel_format is not None:
            check_choice("pixel format", pixel_format, DEVICE_FORMATS)
            if channels != "bgr":
                raise ArgumentError("give channels or pixel_format, not both")
        self._layout = PixelLayout.named(pixel_format or channels, yuv, black_level)
        self._controls: dict[str, Any] = {}
        self._adjust(
            strength=strength, chroma_strength=chroma_strength, temporal_strength=temporal_strength,
            region=region,
        )  # fmt: skip
        self.channels, self.pixel_format, self.bit_depth = channels, pixel_format, options.bit_depth
        bundle = Bundle(model, "denoiser")
        temporal_bundle, core = options.temporal_bundle(bundle), None
        chosen, self.info = load(bundle, options)
        runner, self._self_checks = chosen.runner, [chosen.check]
        # An output's provenance names its models by these labels.
        self.model_label = f"{bundle.folder.resolve().name} (weights {bundle.checksum[:12]})"
        self.temporal_label = "off"
        if temporal_bundle and (
            merge := load_temporal(
                temporal_bundle, runner.backend, self.info.precision, temporal is not True
            )
        ):
            core = cast(TemporalRunner, merge.runner).core
            self._self_checks.append(merge.check)
            self.info = replace(self.info, temporal=temporal_bundle.name)
            self.temporal_label = temporal_bundle.checksum[:12]
        # In FP32 and FP16, a CPU runs the very graph that `export --standalone` writes for any
        # device.
        portable = self.info.precision != "int8"
        self._runner = cast(DenoiserRunner, runner).with_temporal(core, portable)
        self._closed, self._shares_runner, self._weights = False, False, bundle.checksum
        self._arguments = asdict(options.with_absolute_paths())
        self._arguments |= {"pixel_format": pixel_format, "yuv": yuv, "black_level": black_level}

    def __call__[Pixels](self, frame: Pixels, out: Pixels | None = None) -> Pixels:
        """Denoise one picture, with no memory of earlier calls.

        Args:
            frame: HxWx3, HxWx4 or HxW, or in the `pixel_format`, with 1 to 8192 pixels per side and
                any strides. It is uint8, uint16, or float32 from 0 to 1. It is a numpy array, or
                any array with DLPack. On a GPU backend it may be on the GPU, with packed rows.
            out: an array to write the result to. It may be `frame` itself.

        Returns:
            An array of the same shape and type, on the same device. The caller may keep it.

        Raises:
            FrameError: `frame` or `out` has a wrong shape, type or value, or the region is not
                inside.
            BackendError: the backend failed.
            ArgumentError: the denoiser is closed.
        """
        return Stream(self, temporal=False)(frame, out)

    def stream(self, wait: bool = True) -> Stream:
        """Start a video. Use one stream per video, and call it from one thread at a time.

        Args:
            wait: if false, a numpy frame comes back unchanged while its TensorRT engine is being
                built. The stream's `passed_through` is then true.

        Returns:
            A stream, which is called like the denoiser.
        """
        check_flags(wait=wait)
        return Stream(self, wait)

    def close(self) -> None:
        """Free the working memory, and cancel any engine build. Later calls are errors."""
        self._closed = True
        if not self._shares_runner:
            self._runner.backend.close()
            self._runner.release()

    def __reduce__(self) -> tuple[Any, ...]:
        self._open_runner()
        own = {"_controls": dict(self._controls), "_shares_runner": True}
        return restored, (Denoiser, self._arguments, self._weights, own)

    @property
    def _blend(self) -> Blend:
        return Blend(**self._controls)

    def _adjust(self, **controls: Any) -> None:
        """One update of a dict is atomic, so threads that set different controls need no lock."""
        checked = FULL_BLEND.changed(**controls)
        self._controls.update({name: getattr(checked, name) for name in controls})

    def _live_stream(self, layout: PixelLayout, field: Field) -> Stream:
        return Stream(self, wait=False, layout=layout, field=field)

    def _open_runner(self) -> DenoiserRunner:
        if self._closed:
            raise ArgumentError("this Denoiser is closed; use it inside its `with` block")
        return self._runner
