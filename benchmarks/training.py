"""A minute of training, on the GPU if there is one: python -m benchmarks.training"""

import signal
import subprocess
import sys
import tempfile
from pathlib import Path

SECONDS = 60


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        options = ["--steps", "100000", "--checkpoint-every", "20", "--validation-pairs", "10"]
        with subprocess.Popen([sys.executable, "-m", "pcreg_ros.cli", "train", folder, *options]) as training:
            try:
                sys.exit(f"training ended early, with status {training.wait(SECONDS)}")
            except subprocess.TimeoutExpired:
                training.send_signal(signal.SIGTERM)
        if not Path(folder, "checkpoint.safetensors").exists():
            sys.exit(f"training reached no checkpoint in {SECONDS} s")


if __name__ == "__main__":
    main()
