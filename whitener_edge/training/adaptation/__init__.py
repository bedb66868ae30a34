"""Fine-tuning an edge denoiser to one device, from that device's noisy footage alone."""

from whitener_edge.training.adaptation.command import Adaptation, adapt

__all__ = ["Adaptation", "adapt"]
