"""`verify`: from footage and models to verdicts and a report."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path

from whitener_edge.arguments import AnyPath, check_flags, checked_path
from whitener_edge.errors import ArgumentError
from whitener_edge.frames.pixel_layouts import PixelLayout
from whitener_edge.noise.summary import summary
from whitener_edge.offline.verification import limits
from whitener_edge.offline.verification.known_truth import KnownTruth
from whitener_edge.offline.verification.real_frames import RealFrames
from whitener_edge.offline.verification.report import write_report
from whitener_edge.offline.verification.results import ModelResult, Verification
from whitener_edge.offline.verification.sampling import FootageSample, sample_footage
from whitener_edge.offline.verification.subject import Denoise, Subject, through_layout, unchanged
from whitener_edge.sdk.denoiser import Denoiser
from whitener_edge.staging import check_page, refuse_to_replace

Model = AnyPath | Denoise
_Device = tuple[PixelLayout, int | None] | None  # a pixel format and its bit depth


def verify(
    footage: AnyPath,
    models: Sequence[Model] = ("fast",),
    *,
    backend: str = "auto",
    precision: str = "auto",
    pixel_format: str | None = None,
    report: AnyPath | None = None,
    overwrite: bool = False,
    progress: Callable[[float | None, str], None] = lambda share, text: None,
) -> Verification:
    """Measure what each model erases and invents on `footage`. It needs no clean pictures.

    Args:
        footage: a video, a picture, a DICOM file or a folder of them, all from one device.
        models: shipped names, bundles' folders, `Denoiser` objects, or functions that take a grey
            or BGR frame and return one like it. A function is tried on single frames only.
        backend: as for `Denoiser`, for the models that are given by name or folder.
        precision: likewise.
        pixel_format: likewise. The footage is converted to that format for the model, and back.
        report: an HTML file to write. It shows small crops of the footage.
        overwrite: replace `report` if it exists.
        progress: is called with the share that is done, if known, and a short text.

    Returns:
        Every measurement. Its `passed` is false if any model fails any limit.

    Raises:
        VerificationError: the footage is too small, too dark or too noisy to judge.
    """
    source = Path(checked_path("footage", footage))
    page = None if report is None else Path(checked_path("report", report))
    check_flags(overwrite=overwrite)
    if isinstance(models, str) or not isinstance(models, Sequence) or not models:
        raise ArgumentError('models must be a list of one or more models, such as ["fast"]')
    if page:
        check_page(page, "report", ".html", ".htm")
        if not overwrite:
            refuse_to_replace(page)

    with ExitStack() as stack:
        opened = [
            each
            if callable(each)
            else stack.enter_context(Denoiser(each, backend, precision, pixel_format=pixel_format))
            for each in models
        ]
        subjects = [(model, *subject) for model in opened for subject in _subjects_of(model)]
        progress(None, "measuring the noise")
        sample = sample_footage(source)
        trials_for = cache(partial(_Trials, sample))
        results: list[ModelResult] = []
        for model, name, subject in subjects:
            progress(len(results) / len(subjects), f"checking {name}")
            trials = trials_for(_device_of(model))
            results.append(trials.judge(name, subject))
    verification = Verification(
        len(sample.excerpts), summary(sample.noise), trials.blur_sigma, results
    )
    if page:
        write_report(page, source.resolve().name, verification, sample.files, overwrite)
    return verification


def _subjects_of(model: Denoise) -> Iterator[tuple[str, Subject]]:
    if not isinstance(model, Denoiser):
        yield getattr(model, "__name__", type(model).__name__), Subject.of(model)
        return
    if model.channels != "bgr":
        raise ArgumentError('verify gives BGR frames; make its Denoiser with channels="bgr"')
    name = ", ".join(filter(None, [model.model_label, model.info.precision, model.pixel_format]))
    device = _device_of(model)
    yield name, Subject.of(_as_on(device, model))
    if model.info.temporal:
        yield name, Subject(lambda: _as_on(device, model.stream()), is_stream=True)


def _device_of(model: Denoise) -> _Device:
    return (
        (model._layout, model.bit_depth)
        if isinstance(model, Denoiser) and model.pixel_format
        else None
    )


def _as_on(device: _Device, denoise: Denoise) -> Denoise:
    return through_layout(denoise, *device) if device else denoise


class _Trials:
    """Every model meets the same pictures, findings and noise.

    With a pixel format, the inputs and the truth go through that format too. So the losses of
    subsampling and demosaicing, which a device has anyway, do not count against the model.
    """

    def __init__(self, sample: FootageSample, device: _Device) -> None:
        view = _as_on(device, unchanged)
        self._known = KnownTruth(sample, view, is_linear=bool(device and device[0].bayer_order))
        self.blur_sigma, blur = self._known.blur_sigma, self._known.blur
        self._noise, self._by_blur = self._known.noise_by_kind(), self._known.invented_by(blur)
        self._real = RealFrames(sample, Subject.of(view), blur, self._known.noise_patches())

    def judge(self, name: str, subject: Subject) -> ModelResult:
        results = self._real.results_of(subject)
        chart, patches = self._real.chart(subject, results)
        checks = list(limits.checks_of_erasing(chart))
        specks = self._real.strengthened(results, self._noise)
        invented = self._known.invented_by(subject)
        checks += limits.checks_of_inventing(chart, specks, invented, self._by_blur)
        cases = [case for count in (specks, invented.false_spots) for _, case in count.worst]
        cases += self._real.most_faded(patches, limits.clear_spots(chart))
        if subject.is_stream:
            percent_left, ghosts = self._known.ghosts_of(subject)
            checks.append(limits.check_of_ghosts(percent_left))
            cases += ghosts
        mode = "stream" if subject.is_stream else "single frames"
        return ModelResult(name, mode, checks, chart, cases)
