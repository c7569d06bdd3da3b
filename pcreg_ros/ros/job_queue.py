"""Jobs in order of arrival, of which a stream may hold only so many bytes."""

import threading
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count

Job = Callable[[], object]

MAX_STREAM_BYTES = 64 * 2**20  # a second of a 128-beam LiDAR
MIN_JOB_BYTES = 8 * 2**10  # about what a small message takes as Python objects
ALWAYS_KEPT = 2  # of a stream, whatever their size: two scans give a velocity


@dataclass(frozen=True)
class _Entry:
    job: Job
    stream: str
    size_bytes: int


class JobQueue:
    """For any thread. A stream over its limit loses its oldest jobs. A job of no stream is never lost."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._numbers = count()
        self._entries: OrderedDict[int, _Entry] = OrderedDict()
        self._numbers_of: dict[str, deque[int]] = defaultdict(deque)
        self._bytes_of: Counter[str] = Counter()
        self._dropped: Counter[str] = Counter()

    def __len__(self) -> int:
        return len(self._entries)

    def put(self, job: Job, stream: str = "", size_bytes: int = 0) -> None:
        entry = _Entry(job, stream, max(size_bytes, MIN_JOB_BYTES))
        with self._changed:
            number, numbers = next(self._numbers), self._numbers_of[stream]
            self._entries[number] = entry
            numbers.append(number)
            self._bytes_of[stream] += entry.size_bytes
            while stream and len(numbers) > ALWAYS_KEPT and self._bytes_of[stream] > MAX_STREAM_BYTES:
                self._remove_oldest(stream)
                self._dropped[stream] += 1
            self._changed.notify()

    def get(self, timeout_s: float = 0) -> Job | None:
        with self._changed:
            if not self._changed.wait_for(lambda: self._entries, timeout_s):
                return None
            oldest = next(iter(self._entries.values()))
            self._remove_oldest(oldest.stream)
            return oldest.job

    def take_dropped(self) -> Counter[str]:
        """How many jobs each stream has lost since the last call."""
        with self._changed:
            dropped, self._dropped = self._dropped, Counter()
        return dropped

    def _remove_oldest(self, stream: str) -> None:
        entry = self._entries.pop(self._numbers_of[stream].popleft())
        self._bytes_of[stream] -= entry.size_bytes
