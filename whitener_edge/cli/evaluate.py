"""`whitener-edge eval`."""

from dataclasses import asdict
from pathlib import Path
from statistics import fmean
from typing import Annotated

from typer import Argument

from whitener_edge.cli import options
from whitener_edge.cli.printing import print_json, progress_line
from whitener_edge.sdk.denoiser import Denoiser


def evaluate(
    noisy: Annotated[Path, Argument(help="A video, a picture, a DICOM file or a folder.")],
    clean: Annotated[Path, Argument(help="The clean references, with the same names.")],
    model: options.Model = "fast",
    backend: options.Backend = "auto",
    precision: options.Precision = "auto",
    strength: options.Strength = 1.0,
    temporal: options.Temporal = "on",
    bit_depth: options.BitDepth = None,
    as_json: options.Json = False,
) -> None:
    """Denoise NOISY, and give the mean PSNR and SSIM against CLEAN, before and after."""
    from whitener_edge.offline.evaluation import evaluate as score_frames

    frames, merging = [], options.temporal_of(temporal)
    with (
        Denoiser(
            model, backend, precision, strength, bit_depth=bit_depth, temporal=merging
        ) as denoiser,
        progress_line(bar=False) as show,
    ):
        for score in score_frames(noisy, clean, denoiser):
            frames.append(asdict(score))
            show(None, f"{len(frames)} frames")
    means = {key: fmean(frame[key] for frame in frames) for key in frames[0] if key != "name"}
    if as_json:
        print_json({**asdict(denoiser.info), **means, "count": len(frames), "frames": frames})
        return
    print(f"{len(frames)} frames, {denoiser.info}")
    print(f"noisy     PSNR {means['noisy_psnr']:6.2f} dB   SSIM {means['noisy_ssim']:.4f}")
    print(f"denoised  PSNR {means['psnr']:6.2f} dB   SSIM {means['ssim']:.4f}")
