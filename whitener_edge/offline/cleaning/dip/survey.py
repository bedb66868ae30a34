"""A first pass over one study, which finds its frames for DIP and how much work they are."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from typing import NamedTuple

import numpy as np

from whitener_edge.errors import WhitenerError
from whitener_edge.media.base import MediaFile
from whitener_edge.offline.cleaning.archive.assignment import Watch
from whitener_edge.offline.cleaning.dip.choice import FrameChoice
from whitener_edge.offline.cleaning.plan import Task, study_of
from whitener_edge.offline.cleaning.treatment import Treatment
from whitener_edge.offline.measures import FrameLook, RepeatFinder, in_levels, look_of
from whitener_edge.sdk.denoiser import Denoiser

_LONGEST_RUN = 16
# A frame is not worth a fit if, after denoising, it is past one of these. In levels of 255.
_DARKEST_HIGHLIGHTS, _LEAST_CONTRAST, _MOST_BURNT_OUT = 25, 2.0, 0.6
_BLURRED_SHARE = 0.4  # of the study's median sharpness


class Survey(NamedTuple):
    frames: int
    longest: int  # the frames of its longest study
    # By file name: runs of frame numbers, in which each fit starts from the one before.
    runs: dict[str, list[list[int]]]
    pixels: dict[str, int]  # of one frame, by file name


class _Seen(NamedTuple):
    task: Task
    number: int  # within its file
    place: int  # within its study
    pixels: int = 0
    unrelated: bool = True
    noise: float = 0
    look: FrameLook | None = None
    repeats: bool = False


def survey_of(
    tasks: Sequence[Task],
    choice: FrameChoice,
    opened: Callable[[Task], AbstractContextManager[MediaFile]],
    denoiser: Denoiser,
    watch: Watch,
) -> Survey:
    """`tasks` are one video, or the pictures of a folder. Some of those may have many frames."""
    studies: dict[str, list[_Seen]] = defaultdict(list)
    frames, finder = 0, RepeatFinder()
    for done, task in enumerate(tasks):
        # An unreadable file is reported later, when it is cleaned. It still counts in the
        # numbering.
        seen, is_still, treatment = [], task.kind != "video", Treatment(denoiser, None)
        with suppress(WhitenerError), opened(task) as file:
            is_still = file.is_still
            for frame in file.frames():
                height, width = frame.pixels.shape[:2]
                each = _Seen(task, frame.number, frame.number, height * width, frame.unrelated)
                if choice.worst:
                    treated = treatment(frame, frame.number)
                    look = look_of(in_levels(treated.denoised, treated.white, frame.inverted))
                    repeats = finder(in_levels(frame.pixels, treated.white))
                    each = each._replace(noise=treated.noise, look=look, repeats=repeats)
                seen.append(each)
                watch.note((done + frame.share) / len(tasks))
        frames += len(seen)
        study = studies[study_of(task, is_still)]
        if is_still:
            seen = [(seen or [_Seen(task, 0, 0)])[0]._replace(place=len(study))]
        study += seen

    longest = max((study[-1].place + 1 for study in studies.values() if study), default=0)
    survey = Survey(frames, longest, {}, {})
    for study in studies.values():
        named = (each for each in study if each.pixels and choice.names(each.place))
        for each in _worth_saving(study, choice.worst) if choice.worst else named:
            survey.pixels[each.task.name] = each.pixels
            runs = survey.runs.setdefault(each.task.name, [])
            follows = runs and runs[-1][-1] == each.number - 1 and each.number % _LONGEST_RUN
            if follows and not each.unrelated:
                runs[-1].append(each.number)
            else:
                runs.append([each.number])
    return survey


def _worth_saving(study: Sequence[_Seen], count: int) -> list[_Seen]:
    """Return the noisiest frames that show something, in order. Blurs and repeats come last."""
    usable = [(each, each.look) for each in study if each.look and _shows_something(each.look)]
    if not usable:
        return []
    blurred = _BLURRED_SHARE * float(np.median([look.sharpness for _, look in usable]))
    usable.sort(key=lambda pair: (pair[0].repeats or pair[1].sharpness < blurred, -pair[0].noise))
    return sorted((each for each, _ in usable[:count]), key=lambda each: each.place)


def _shows_something(look: FrameLook) -> bool:
    is_lit = look.highlights >= _DARKEST_HIGHLIGHTS and look.burnt_out <= _MOST_BURNT_OUT
    return is_lit and look.contrast >= _LEAST_CONTRAST
