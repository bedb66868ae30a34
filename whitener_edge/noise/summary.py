"""A device's noise in words."""

import numpy as np

from whitener_edge.noise.device import DeviceNoise


def summary(noise: DeviceNoise, repeated_share: float | None = None) -> dict[str, str]:
    levels = 255 * noise.deviation
    neighbours, colours = noise.spectrum.correlation(1), noise.spectrum.colour_correlation
    facts = {
        "deviation": f"{levels.min():.1f} to {levels.max():.1f} levels of 255, by brightness",
        "from frame to frame": f"{noise.gains.min():.2f} to {noise.gains.max():.2f} times that",
        "neighbours correlate": f"{neighbours[0, 1]:.2f} across, {neighbours[1, 0]:.2f} down",
    }
    if len(colours) > 1:
        facts["colours correlate"] = f"{colours[np.triu_indices(len(colours), 1)].mean():.2f}"
    if noise.under_texture:
        facts["texture"] = "stronger than the noise everywhere, so only the finest noise is known"
    if noise.impulses:
        facts["stray pixels"] = f"{noise.impulses.rate:.1%}"
    if noise.jpeg_quality:
        facts["compression"] = f"JPEG at about quality {noise.jpeg_quality}"
    if repeated_share is not None:
        facts["repeated frames"] = f"{repeated_share:.0%}"
    return facts | {"borders and overlays": f"{1 - noise.live_share:.0%} of the frame"}
