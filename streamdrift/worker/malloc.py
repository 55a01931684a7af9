"""Keeps glibc's allocator from holding on to memory that the worker has freed."""

import ctypes
import platform

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_M_ARENA_MAX = -8  # From glibc's malloc.h.


def share_arenas() -> None:
    """glibc gives threads up to eight heaps a core, and each keeps what its last batch took."""
    if _GLIBC is not None:
        _GLIBC.mallopt(_M_ARENA_MAX, 2)


def release_freed() -> None:
    """A heap shrinks only at its end. This also returns the gaps between blocks that live long."""
    if _GLIBC is not None:
        _GLIBC.malloc_trim(0)
