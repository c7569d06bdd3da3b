"""Run the pcreg command in a new process, forked from one that has already imported the libraries."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

# Loading these takes longer than most commands of the tests do.
PRELOADED = [
    "pcreg_ros.cli",
    "pcreg_ros.registration.registrar",
    "pcreg_ros.stream.session",
    "pcreg_ros.io.plots",
    "pcreg_ros.io.bags.writer",
    "open3d",
    "torch._dynamo",
]
_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(PRELOADED)


def pcreg(*arguments, cwd=None):
    words = ["pcreg", *map(str, arguments)]
    with tempfile.TemporaryDirectory() as folder:
        outputs = Path(folder, "stdout"), Path(folder, "stderr")
        process = _FORKS.Process(target=_run, args=(words, cwd or Path.cwd(), dict(os.environ), outputs))
        process.start()
        process.join()
        return subprocess.CompletedProcess(words, process.exitcode, *(path.read_text() for path in outputs))


def pcreg_from_cold(*arguments, cwd=None):
    """In a new interpreter, as a user's shell starts it."""
    command = [sys.executable, "-m", "pcreg_ros.cli", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False, cwd=cwd)


def _run(words, cwd, environment, outputs):
    from pcreg_ros.cli import main

    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    for stream, path in zip((sys.stdout, sys.stderr), outputs, strict=True):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), stream.fileno())
    sys.argv = words
    main()
