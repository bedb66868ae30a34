"""What a denoiser erases and what it invents, measured on your own footage."""

from whitener_edge.errors import VerificationError
from whitener_edge.offline.verification.command import verify
from whitener_edge.offline.verification.results import ChartCell, Check, ModelResult, Verification

__all__ = ["ChartCell", "Check", "ModelResult", "Verification", "VerificationError", "verify"]
