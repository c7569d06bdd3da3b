"""The one thread that touches the session, so that callbacks only queue and never wait."""

import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import TypeVar

from pcreg_ros.runtime.background import fulfil

Result = TypeVar("Result")

IDLE_S = 0.02  # how late an overdue pair or a held transform may be noticed
STOP_WAIT_S = 2.0  # well inside the five seconds that launch allows


class Worker:
    """Runs queued jobs, and `step` whenever the queue is empty. No exception ends it."""

    def __init__(self, step: Callable[[], None], on_error: Callable[[Exception], None]) -> None:
        self._step, self._on_error = step, on_error
        self._jobs: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._loop, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join(STOP_WAIT_S)

    def post(self, job: Callable[[], object]) -> None:
        self._jobs.put(job)

    def call(self, job: Callable[[], Result]) -> Result:
        """Wait for a job's result, or its exception."""
        future: Future[Result] = Future()
        self.post(lambda: fulfil(future, job))
        return future.result()

    def catch_up(self) -> None:
        """Run the jobs that are queued now. Only for `step` to call."""
        if not self._jobs.empty():
            self._drain()
            self.post(lambda: None)  # they may have made a pair, which should not wait out the idle time

    def _drain(self) -> None:
        for _ in range(self._jobs.qsize()):
            self._guarded(self._jobs.get())

    def _loop(self) -> None:
        while not self._stopping.is_set():
            with suppress(queue.Empty):
                self._guarded(self._jobs.get(timeout=IDLE_S))
            self._drain()
            self._guarded(self._step)

    def _guarded(self, job: Callable[[], object]) -> None:
        try:
            job()
        except Exception as error:
            self._on_error(error)
