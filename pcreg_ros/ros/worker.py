"""The one thread that touches the session, so that subscriptions only queue and never wait."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from pcreg_ros.ros.job_queue import Job, JobQueue
from pcreg_ros.runtime.background import fulfil
from pcreg_ros.runtime.blas import one_blas_thread

Result = TypeVar("Result")

IDLE_S = 0.02  # how late an overdue pair or a held transform may be noticed
STOP_WAIT_S = 2.0  # well inside the five seconds that launch allows


class Worker:
    """Runs `step` after each batch of queued jobs, and while it idles. No exception ends it."""

    def __init__(self, step: Callable[[], None], on_error: Callable[[Exception], None]) -> None:
        self._step, self._on_error = step, on_error
        self.jobs = JobQueue()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._loop, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join(STOP_WAIT_S)

    def call(self, job: Callable[[], Result]) -> Result:
        """Wait for a job's result, or its exception."""
        future: Future[Result] = Future()
        self.jobs.put(lambda: fulfil(future, job))
        return future.result()

    def catch_up(self) -> None:
        """Run the jobs that are queued now. Only for `step` to call."""
        if self.jobs:
            self._drain()
            self.jobs.put(lambda: None)  # they may have made a pair, which should not wait out the idling

    def _drain(self) -> None:
        for _ in range(len(self.jobs)):
            if job := self.jobs.get():
                self._guarded(job)

    @one_blas_thread()
    def _loop(self) -> None:
        while not self._stopping.is_set():
            if job := self.jobs.get(IDLE_S):
                self._guarded(job)
            self._drain()
            self._guarded(self._step)

    def _guarded(self, job: Job) -> None:
        try:
            job()
        except Exception as error:
            self._on_error(error)
