"""Choosing a backend and a precision: the fastest that passes its self-check."""

import logging
from dataclasses import dataclass

from whitener_edge.arrays import Array
from whitener_edge.errors import BackendError, BundleError, NotInstalledError, first_line
from whitener_edge.metrics import psnr
from whitener_edge.runtime.backends import backends_named, open_backend
from whitener_edge.runtime.backends.base import Backend
from whitener_edge.runtime.backends.onnx_runtime import OnnxRuntime
from whitener_edge.runtime.bundle import Bundle
from whitener_edge.runtime.manifest import Precision
from whitener_edge.runtime.runners.kinds import RUNNERS, Runner

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SelfCheck:
    model: str
    precision: Precision
    psnr: float  # against the bundle's reference result
    least_psnr: float


@dataclass(frozen=True)
class CheckedRunner:
    runner: Runner
    check: SelfCheck


def choose(
    bundle: Bundle, backend: str, precision: Precision | None, threads: int | None
) -> CheckedRunner:
    """If `precision` is None, take the backend's first preferred precision that passes."""
    *preferred, last = backends_named(backend)
    causes: set[str] = set()
    for entry in preferred:
        try:
            opened = open_backend(entry, threads)
            if precision in (None, *opened.supported):
                return _fastest(bundle, opened, precision)
        except NotInstalledError as error:
            _log.debug("not using %s on the GPU: %s", entry.name, error)
        except Exception as error:  # GPU libraries raise many kinds of exception
            if (cause := first_line(error)) not in causes:
                _log.warning("not using %s on the GPU: %s", entry.name, cause)
            causes.add(cause)
    try:
        return _fastest(bundle, open_backend(last, threads), precision)
    except NotInstalledError as error:
        raise NotInstalledError(f"the {backend} backend cannot run: {error}") from error


def checked(bundle: Bundle, backend: Backend, precision: Precision) -> CheckedRunner:
    """Raise `BackendError` unless the built-in picture gives the same result as at export."""
    name = f"{precision} on {backend.name} ({backend.device})"
    if precision not in backend.supported:
        raise BackendError(f"there is no {name}; use {' or '.join(backend.supported)}")
    needed = bundle.entry(precision, backend.target).self_check_psnr
    runner = _runner(bundle, backend, precision)
    reference = _reference(bundle)
    try:
        result = runner.self_check_result()
    except KeyboardInterrupt:
        backend.close()  # otherwise the process would wait for an engine build before it exits
        raise
    except Exception as error:
        raise BackendError(f"{name} does not run: {first_line(error)}") from error
    if result.shape != reference.shape:
        raise BundleError(
            f"{bundle.name} is not a whole model bundle: its self-check has the wrong size"
        )
    reached = psnr(result, reference)
    if reached < needed:
        raise BackendError(
            f"{name} gives a wrong picture in its self-check: {reached:.1f} dB, where {needed:.1f} "
            "is needed; use another backend or precision"
        )
    return CheckedRunner(runner, SelfCheck(bundle.name, precision, round(reached, 2), needed))


def _fastest(bundle: Bundle, backend: Backend, precision: Precision | None) -> CheckedRunner:
    if precision:
        return checked(bundle, backend, precision)
    problems: list[BackendError] = []
    for candidate in backend.preferred:
        if candidate not in bundle.precisions(backend.target):
            continue
        try:
            passed = checked(bundle, backend, candidate)
        except BackendError as error:
            problems.append(error)
            continue
        for problem in problems:
            _log.warning("%s", problem)
        return passed
    raise (
        problems[0] if problems else BackendError(f"{bundle.name} has no graph for {backend.name}")
    )


def _reference(bundle: Bundle) -> Array:
    stored = bundle.self_check_result()
    if stored is not None:
        return stored
    return _runner(bundle, OnnxRuntime(), "fp32").self_check_result()


def _runner(bundle: Bundle, backend: Backend, precision: Precision) -> Runner:
    stated = bundle.manifest
    return RUNNERS[stated.kind](backend.core(bundle, precision), stated.size_rule, backend)
