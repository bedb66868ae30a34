"""The `whitener-edge` command. To start quickly, commands import what they need as they run."""
