"""glibc's allocator, tuned for a stream of large buffers. Elsewhere these do nothing."""

import ctypes

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
_LIBC = ctypes.CDLL(None)


def keep_freed() -> None:
    """Mapping and faulting in every cloud's buffer anew would cost more than receiving it."""
    if mallopt := getattr(_LIBC, "mallopt", None):
        mallopt(M_MMAP_THRESHOLD, 32 << 20)
        mallopt(M_TRIM_THRESHOLD, 256 << 20)


def return_freed() -> None:
    if malloc_trim := getattr(_LIBC, "malloc_trim", None):
        malloc_trim(0)
