"""The report of `adapt`: one HTML page that needs no other file."""

import io
from collections.abc import Iterator, Sequence
from importlib import metadata

import numpy as np
from matplotlib.figure import Figure

from whitener_edge.arrays import Array, to_float, to_uint8
from whitener_edge.networks.edge import EdgeDenoiser
from whitener_edge.noise.device import BRIGHTNESS, DeviceNoise
from whitener_edge.noise.noisy_frames import NoisyFrames
from whitener_edge.noise.summary import summary
from whitener_edge.offline.pages import rendered
from whitener_edge.runtime.manifest import HIGHER_IS_BETTER, Manifest
from whitener_edge.training.adaptation.check import Verdict
from whitener_edge.training.adaptation.examples import denoised
from whitener_edge.training.run import Training

_CROPS, _CROP_SIDE, _LAGS = 4, 192, 10


def report_page(
    name: str,
    footage: NoisyFrames,
    held_out: Sequence[int],
    repeated_share: float,
    networks: Sequence[EdgeDenoiser],
    verdict: Verdict,
    manifest: Manifest,
    start: str,
    training: Training,
) -> str:
    return rendered(
        __package__,
        name=name,
        verdict=verdict,
        frames=len(footage.frames),
        held_out=len(held_out),
        facts=summary(footage.noise, repeated_share),
        plots=_plots(footage.noise),
        crops=_crops(footage, held_out, networks),
        gate=manifest.gate,
        higher_is_better=HIGHER_IS_BETTER,
        start=start,
        training=training,
        version=metadata.version("whitener-edge"),
    )


def _plots(noise: DeviceNoise) -> bytes:
    figure = Figure((11, 3.2), layout="constrained")
    level, spatial, colour = figure.subplots(1, 3)
    names = ("blue", "green", "red") if noise.deviation.shape[1] == 3 else ("grey",)
    for name, curve, (low, high) in zip(
        names, noise.deviation.T, noise.brightness_seen.T, strict=True
    ):
        seen = np.abs(BRIGHTNESS - BRIGHTNESS.clip(low, high)) <= 1 / 255
        level.plot(255 * BRIGHTNESS[seen], 255 * curve[seen], color=name, label=name)
    level.set(title="Level", xlabel="brightness, of 255", ylabel="deviation", ylim=(0, None))
    level.legend()

    correlation = noise.spectrum.correlation(_LAGS)
    spatial.plot(correlation[0], "o-", label="across")
    spatial.plot(correlation[:, 0], "s--", label="down")
    spatial.set(title="Spatial correlation", xlabel="distance in pixels")
    spatial.legend()

    between = noise.spectrum.colour_correlation
    colour.imshow(between, cmap="coolwarm", vmin=-1.5, vmax=1.5)
    for (row, column), value in np.ndenumerate(between):
        colour.text(column, row, f"{value:.2f}", ha="center", va="center")
    places = range(len(names))
    colour.set(title="Colour correlation", xticks=places, yticks=places)
    colour.set(xticklabels=names, yticklabels=names)
    png = io.BytesIO()
    figure.savefig(png, format="png")
    return png.getvalue()


def _crops(
    footage: NoisyFrames, held_out: Sequence[int], networks: Sequence[EdgeDenoiser]
) -> Iterator[list[Array]]:
    rng = np.random.default_rng(0)
    for place in np.linspace(0, len(held_out) - 1, min(_CROPS, 2 * len(held_out))):
        number = held_out[round(place)]
        side = min(_CROP_SIDE, *footage.live[number].shape)
        windows = [footage.window(rng, number, side) for _ in range(3)]
        window = windows[np.argmax([footage.frames[number][each].mean() for each in windows])]
        noisy = to_float(footage.frames[number][window])
        # Overlays may name the patient.
        live = footage.live[number][window][..., None]
        before, after = (denoised(network, noisy) for network in networks)
        shown = (noisy, before, after, 0.5 + 2 * (noisy - after))
        yield [to_uint8(live * picture) for picture in shown]
