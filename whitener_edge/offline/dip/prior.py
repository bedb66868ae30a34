"""`DeepImagePrior`: one picture in, and the fit that a blind score chose out."""

import time
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import islice
from threading import Event

import cv2
import numpy as np

from whitener_edge.arguments import AnyPath
from whitener_edge.arrays import Array
from whitener_edge.extras import require_extra
from whitener_edge.frames.grey_areas import grey_areas, remove_tint
from whitener_edge.frames.value_range import range_of
from whitener_edge.offline.dip import tiles
from whitener_edge.offline.dip.guide import mean_result, target_of, with_guides_spots
from whitener_edge.offline.dip.presets import preset_named
from whitener_edge.offline.dip.stop import Curve
from whitener_edge.offline.dip.tile_fit import Learnt, fit_tile
from whitener_edge.resources import Resource
from whitener_edge.runtime.bundle import Bundle
from whitener_edge.sdk.denoiser import Denoiser
from whitener_edge.sdk.options import ModelOptions
from whitener_edge.sdk.scorer import QualityScorer

_SHORTEST_SIDE = 32
# Where the ordinary model removes less than this, the picture may have no noise at all.
_NEARLY_CLEAN, _SURELY_NOISY = 2.0 / 255, 3.0 / 255
_UNSHARED = 0.8  # of a tile, which overlaps its neighbours
_MOST_FRAMES_AT_ONCE = 6
_Memory = dict[tuple[int, ...], Learnt | None]  # by the frame's size and the tile's number


@dataclass(frozen=True)
class DipResult:
    """The result of Deep Image Prior for one frame.

    Attributes:
        frame: the denoised frame, with the shape and type of the input.
        curves: the score curve of each tile's fit. A tile that is too small or has no noise has
            none.
    """

    frame: Array
    curves: list[Curve]

    @property
    def diverged(self) -> bool:
        """Whether any tile's fit failed. Such a tile holds the ordinary model's result."""
        return any(curve.stop is None for curve in self.curves)


class DeepImagePrior(Resource):
    """Denoises by fitting a small network to each picture. Threads may share one.

    Args:
        model: the ordinary model, whose result guides the fit. For "fast", `best` is the guide.
        backend, precision, strength, channels, bit_depth: as for `Denoiser`.
        preset: "default", or "paper" for the published configuration.
        start: a bundle from `train dip-start`, or "cold" for random weights.
        scorer: a bundle from `train dip-stop`. Its score decides when a fit stops.

    Raises:
        NotInstalledError: torch is missing.
        WhitenerError: for the same causes as `Denoiser`.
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
        preset: str = "default",
        start: AnyPath | None = None,
        scorer: AnyPath = "dip-stop",
    ) -> None:
        options = ModelOptions.checked(model, backend, precision, strength, channels, bit_depth)
        self._preset, self.strength = preset_named(preset), options.strength
        self._rgb = channels == "rgb"
        require_extra("train", "DIP", "torch")
        from whitener_edge.offline.dip.fitting import Fitter, skip_network

        bundle = start_bundle(preset, start)
        network = skip_network(self._preset, bundle.weights() if bundle else None)
        with ExitStack() as stack:
            enter = stack.enter_context
            self._plain = enter(Denoiser(**asdict(replace(options, strength=1))))
            chosen = self._plain.info.backend, self._plain.info.precision
            self._guide = enter(
                Denoiser("best" if model == "fast" else model, *chosen, temporal=False)
            )
            # The steps of a fit differ by less than INT8's error.
            blind = enter(QualityScorer(scorer, "onnxruntime", "fp32", threads=1))
            self.fitter = enter(closing(Fitter(self._preset, network)))
            self.fit_tile = partial(fit_tile, self.fitter, blind)
            self._stack = stack.pop_all()

    def __call__(self, frame: Array, abandoned: Event | None = None) -> DipResult:
        """Denoise one picture. This takes seconds.

        Args:
            frame: a numpy array, as for `Denoiser`.
            abandoned: an event that another thread can set to cancel the call.

        Returns:
            The denoised frame, and the score curves of its fits.

        Raises:
            FrameError: the frame has a wrong shape, type or value.
            concurrent.futures.CancelledError: `abandoned` was set.
        """
        return self._result(frame, abandoned, None)

    def stream(self) -> "DipStream":
        """Return a callable for one video, in which each fit starts from the previous one.

        Call it from one thread at a time.
        """
        return DipStream(self)

    def _result(self, frame: Array, abandoned: Event | None, memory: _Memory | None) -> DipResult:
        plain = self._plain(frame)
        if self.strength == 0:
            return DipResult(frame.copy(), [])
        values = range_of(frame)
        noisy = self._as_colour(values.scaled(frame))
        fitted, curves = self._fitted(noisy, abandoned or Event(), memory)
        change = np.subtract(fitted.clip(0, 1, out=fitted), noisy, out=fitted)
        change = change.mean(2).reshape(frame.shape) if frame.size < change.size else change
        if self._preset.guided:
            change *= _share_allowed(change, cv2.norm(plain, frame) / values.span, values.span)
        change *= self.strength * values.span
        change = change[..., ::-1] if self._rgb and frame.ndim == 3 else change
        result = np.rint(frame + change).clip(*values).astype(frame.dtype)
        if (grey := grey_areas(np.atleast_3d(frame))) is not None:
            remove_tint(result, grey)
        result.put(outliers := values.outliers_of(frame), frame.take(outliers))
        return DipResult(result, curves)

    @property
    def frames_at_once(self) -> int:
        """How many frames to fit at once to keep the machine busy, if each is one tile."""
        return min(self.fitter.lanes, _MOST_FRAMES_AT_ONCE)

    def seconds_for(self, pixels: int, carried_pixels: int) -> float:
        """Estimate the seconds to fit this many pixels, by timing a few steps now.

        `carried_pixels` of them follow a fitted frame, and so need fewer steps.
        """
        noisy = np.random.default_rng(0).random((256, 256, 3), np.float32)

        def timed() -> float:
            steps = islice(self.fitter.trajectory(noisy, noisy / 2), 5)
            return float(
                np.diff([time.perf_counter() for picture in steps if picture().size]).min()
            )

        step = self.fitter.submit(timed).result()
        work = pixels - (1 - (self._preset.carried_share or 1)) * carried_pixels
        tile_steps = self._preset.usual_steps * work / (_UNSHARED * noisy[..., 0].size)
        return step * tile_steps / self.fitter.lanes

    def close(self) -> None:
        """Stop the fits' threads and free the models."""
        self._stack.close()

    def _as_colour(self, frame: Array) -> Array:
        picture = np.empty((*frame.shape[:2], 3), np.float32)
        picture[:] = np.atleast_3d(frame)[..., :: -1 if self._rgb else 1]
        return picture

    def guide_of(self, noisy: Array) -> Array:
        """Return the ordinary model's averaged result, for a float BGR picture."""
        return mean_result(noisy, self._guide)

    def _fitted(
        self, noisy: Array, abandoned: Event, memory: _Memory | None
    ) -> tuple[Array, list[Curve]]:
        guide = self.guide_of(noisy)
        if min(noisy.shape[:2]) < _SHORTEST_SIDE:
            return guide, []
        target = target_of(noisy, guide) if self._preset.guided else noisy
        multiple = self.fitter.start.size_multiple
        windows = tiles.windows_of(noisy.shape, self._preset.tile_side, multiple)
        keys = [(*noisy.shape, number) for number in range(len(windows))]
        mosaic, curves, left = tiles.Mosaic(noisy.shape), [], Event()

        def is_unwanted() -> bool:
            return left.is_set() or abandoned.is_set()

        try:
            fits = [
                self.fitter.submit(
                    partial(self.fit_tile, target[each], guide[each], is_unwanted, earlier)
                )
                for each, earlier in zip(windows, map((memory or {}).get, keys), strict=True)
            ]
            if memory:
                memory.clear()
            for window, key in zip(windows, keys, strict=True):
                fit = fits.pop(0).result()
                mosaic.add(window, fit.picture)
                curves += [fit.curve] if fit.curve else []
                if memory is not None:
                    memory[key] = fit.learnt
        finally:
            left.set()
        fitted = mosaic.whole()
        return with_guides_spots(fitted, guide) if self._preset.guided else fitted, curves


class DipStream:
    """The frames of one video, in order. Call it as you would call the `DeepImagePrior`.

    Each fit starts from the weights that the one before ended with, and so needs fewer steps.
    """

    def __init__(self, prior: DeepImagePrior) -> None:
        self._prior = prior
        self._memory: _Memory = {}

    def __call__(self, frame: Array, abandoned: Event | None = None) -> DipResult:
        return self._prior._result(frame, abandoned, self._memory)


def start_bundle(preset: str, start: AnyPath | None) -> Bundle | None:
    """Return None for a cold start. No start is shipped for the paper's large network."""
    start = start or ("dip-start" if preset_named(preset).guided else "cold")
    return None if start == "cold" else Bundle(start, "dip-start")


def _share_allowed(change: Array, plain_distance: float, white: int) -> float:
    """Limit the change to a nearly clean picture to what the ordinary model changes."""
    plain, ours = plain_distance**2 / change.size, float(np.square(change).mean())
    unrounded = max(0.0, plain - 1 / (12 * white**2))
    least = min(1.0, (unrounded / ours) ** 0.5) if ours else 1.0
    return float(np.interp(plain**0.5, (_NEARLY_CLEAN, _SURELY_NOISY), (least, 1)))
