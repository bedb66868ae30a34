"""Pairs to learn from: denoised footage and generated pictures, under the measured noise."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch

from whitener_edge.arrays import Array, log_uniform, middle_of, to_float, to_uint8
from whitener_edge.frames.blocks import COLOURS
from whitener_edge.networks.edge import EdgeDenoiser, from_blocks, to_blocks
from whitener_edge.noise.device import DeviceNoise
from whitener_edge.synthesis.noise import add_noise
from whitener_edge.synthesis.scenes import Mix, Scenes

_OTHER_NOISE_SHARE = 0.08  # so that the model stays safe at other settings of the device
_GENERATED_SHARE, _GENERATED_PICTURES = 0.55, 150
_GREY_SHARE = 0.93  # for a grey device: the model must not forget colour
_LARGEST_SCENE = (768, 1024)


@torch.no_grad()
def denoised(network: EdgeDenoiser, picture: Array) -> Array:
    """Float (H, W, C) in and out, grey or colour, as a bundle would run it."""
    height, width, colours = picture.shape
    missing = [(0, -length % network.size_multiple) for length in (height, width)]
    padded = np.pad(picture, [*missing, (0, 0)], "reflect").repeat(COLOURS // colours, 2)
    result = from_blocks(network(to_blocks(torch.from_numpy(padded)[None].float())))[0].numpy()
    result = result if colours == COLOURS else result.mean(2, keepdims=True)
    return np.asarray(result[:height, :width].clip(0, 1))


def scenes_for(
    noise: DeviceNoise, frames: Sequence[Array], network: EdgeDenoiser, unshrunk: float, seed: int
) -> Scenes:
    """Shrinking takes away the noise that `network` leaves, and makes up for detail it loses."""
    colours = frames[0].shape[2]
    cleaned = (denoised(network, to_float(middle_of(each, *_LARGEST_SCENE))) for each in frames)
    pictures = [to_uint8(each).repeat(COLOURS // colours, 2) for each in cleaned]
    mix = Mix(_GENERATED_SHARE, unshrunk, _GREY_SHARE * (colours == 1), _GENERATED_PICTURES)
    return Scenes(pictures, seed, partial(_add_device_noise, noise), mix)


def _add_device_noise(
    noise: DeviceNoise, rng: np.random.Generator, clean: Array, grey: bool
) -> Array:
    colours = noise.deviation.shape[1]
    if rng.random() < _OTHER_NOISE_SHARE or (colours == 1 and not grey):
        return add_noise(rng, clean, grey)
    # The level was measured in the calmest places, and uneven noise is stronger in the others.
    gain = rng.choice(noise.gains) * log_uniform(rng, 0.9, 1.2 * noise.unevenness**1.5)
    noisy = noise.added_to(rng, np.ascontiguousarray(clean[..., :colours]), gain)
    return to_float(to_uint8(noisy)).repeat(COLOURS // colours, 2)
