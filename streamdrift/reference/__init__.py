"""What normal data looks like, frozen at fit time. `fitting.fit` makes a reference."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from streamdrift.reference.reference import Reference

__all__ = ["Reference"]


def __getattr__(name: str) -> object:
    # A reference holds the detectors' baselines, and the detectors import this package's parts.
    if name == "Reference":
        from streamdrift.reference.reference import Reference

        return Reference
    raise AttributeError(name)
