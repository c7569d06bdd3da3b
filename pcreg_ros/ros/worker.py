"""The one thread that touches the session, so that callbacks only queue and never wait."""

import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import TypeVar

Result = TypeVar("Result")

IDLE_S = 0.02
STOP_WAIT_S = 2.0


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

        def run() -> None:
            try:
                future.set_result(job())
            except Exception as error:
                future.set_exception(error)

        self.post(run)
        return future.result()

    def drain(self) -> int:
        """Run the jobs that are queued now, and count them. Only for the worker's own thread."""
        waiting = self._jobs.qsize()
        for _ in range(waiting):
            self._guarded(self._jobs.get())
        return waiting

    def _loop(self) -> None:
        while not self._stopping.is_set():
            with suppress(queue.Empty):
                self._guarded(self._jobs.get(timeout=IDLE_S))
            self.drain()
            self._guarded(self._step)

    def _guarded(self, job: Callable[[], object]) -> None:
        try:
            job()
        except Exception as error:
            self._on_error(error)
