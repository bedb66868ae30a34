"""A first pass over a job's input, which finds the frames for DIP and how much work they are."""

import json
from collections import defaultdict
from contextlib import closing, suppress
from typing import NamedTuple

from whitener_edge.errors import WhitenerError
from whitener_edge.offline.cleaning.dip.choice import FrameChoice
from whitener_edge.offline.cleaning.file_cleaner import FileCleaner
from whitener_edge.offline.cleaning.plan import CleaningPlan, Task, study_of
from whitener_edge.offline.cleaning.workspace import Workspace


class Survey(NamedTuple):
    frames: int
    # By task key: the chosen frames' numbers, and their pixels.
    chosen: dict[str, dict[int, int]]


class _Seen(NamedTuple):
    task: Task
    number: int  # within its file
    place: int  # within its study
    pixels: int
    noise: float


def survey_of(
    plan: CleaningPlan, job: Workspace, cleaner: FileCleaner, choice: FrameChoice
) -> Survey:
    """Survey the input once per job. If it changes, drop work on frames chosen differently."""
    checksum, frames, stored = json.loads(job.journal.fact("survey") or '["", 0, {}]')
    earlier = Survey(frames, {key: dict(pairs) for key, pairs in stored.items()})
    if checksum == plan.checksum():
        return earlier
    survey = _surveyed(plan, cleaner, choice)
    for task in plan.tasks:
        if survey.chosen.get(task.key) != earlier.chosen.get(task.key):
            job.forget(task)
    pairs = {key: list(frames.items()) for key, frames in survey.chosen.items()}
    job.journal.set_facts(survey=json.dumps([plan.checksum(), survey.frames, pairs]))
    return survey


def _surveyed(plan: CleaningPlan, cleaner: FileCleaner, choice: FrameChoice) -> Survey:
    studies: dict[str, list[_Seen]] = defaultdict(list)
    frames = 0
    for task in plan.tasks:
        # An unreadable file is reported later, when it is cleaned. It still counts in the
        # numbering.
        seen, is_still = [], task.kind != "video"
        with suppress(WhitenerError), closing(cleaner.look_at(task, bool(choice.worst))) as looks:
            for is_still, frame, noise in looks:  # noqa: B007
                height, width = frame.pixels.shape[:2]
                seen.append(_Seen(task, frame.number, frame.number, height * width, noise))
                frames += 1
        study = studies[study_of(task, is_still)]
        if is_still:
            seen = [(seen or [_Seen(task, 0, 0, 0, -1)])[0]._replace(place=len(study))]
        study += seen

    chosen: dict[str, dict[int, int]] = defaultdict(dict)
    for study in studies.values():
        places, levels = [each.place for each in study], [each.noise for each in study]
        for each in (study[place] for place in choice.places_among(places, levels)):
            if each.pixels:
                chosen[each.task.key][each.number] = each.pixels
    if frames:
        choice.check_within(max(study[-1].place + 1 for study in studies.values() if study))
    return Survey(frames, dict(chosen))
