"""Model bundles, backends, sources, sinks and the live loop. Never imports torch."""
