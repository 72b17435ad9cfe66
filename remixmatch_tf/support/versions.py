"""The versions of this package and of the libraries that decide a run's numbers."""

import importlib.metadata
import platform

_PACKAGES = ("remixmatch-tf", "tensorflow", "keras")


def versions() -> dict[str, str]:
    """A version is unknown in a checkout that was never installed."""
    found = {name: list(importlib.metadata.distributions(name=name)) for name in _PACKAGES}
    known = {name: own[0].version if own else "unknown" for name, own in found.items()}
    return known | {"python": platform.python_version()}
