"""glibc's allocator, tuned for a stream of large buffers. Elsewhere these do nothing."""

import ctypes

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from malloc.h
HEAP_BUFFER_BYTES = 32 * 2**20  # the most that glibc allows, and more than a sensor's cloud
KEPT_FREE_BYTES = 256 * 2**20  # room for the buffers of several pairs
_LIBC = ctypes.CDLL(None)


def keep_freed() -> None:
    """Mapping and faulting in every cloud's buffer anew would cost more than receiving it."""
    if mallopt := getattr(_LIBC, "mallopt", None):
        mallopt(M_MMAP_THRESHOLD, HEAP_BUFFER_BYTES)
        mallopt(M_TRIM_THRESHOLD, KEPT_FREE_BYTES)


def return_freed() -> None:
    if malloc_trim := getattr(_LIBC, "malloc_trim", None):
        malloc_trim(0)
