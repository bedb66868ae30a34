"""The classes that integrators call. This package never imports torch."""
