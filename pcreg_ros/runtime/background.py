"""A long job on a thread of its own."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

Result = TypeVar("Result")


def in_background(job: Callable[[], Result]) -> Future[Result]:
    """Unlike an executor's, the thread does not keep the process from ending."""
    future: Future[Result] = Future()
    threading.Thread(target=fulfil, args=(future, job), daemon=True).start()
    return future


def fulfil(future: Future[Result], job: Callable[[], Result]) -> None:
    try:
        future.set_result(job())
    except Exception as error:
        future.set_exception(error)
