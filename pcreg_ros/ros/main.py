"""Start-up and shutdown of registration_node. Nothing heavy is imported before signals are handled."""

import gc
import os
import signal
import sys
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from pcreg_ros.ros import memory
from pcreg_ros.ros.failures import describe_error

SPIN_S = 0.1  # how late a signal may be noticed
GIL_SWITCH_S = 0.0005  # the engine takes the GIL often, and briefly


def on_signals(handle: Callable[[], object]) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: handle())


def _run() -> int:
    import rclpy
    from rclpy.executors import SingleThreadedExecutor
    from rclpy.signals import SignalHandlerOptions

    from pcreg_ros.ros import arguments
    from pcreg_ros.ros.node import RegistrationNode
    from pcreg_ros.ros.rig_node import RigNode
    from pcreg_ros.ros.rig_plan import PLAN_OPTION, RigPlan

    with tempfile.TemporaryDirectory() as folder:
        words = arguments.for_rcl(sys.argv, Path(folder))
        rclpy.init(args=words, signal_handler_options=SignalHandlerOptions.NO)
    try:
        rig = RigNode(RigPlan.read(Path(sys.argv[2]))) if sys.argv[1:2] == [PLAN_OPTION] else None
        node = rig or RegistrationNode()
        node.warm_up()
        gc.freeze()  # a full collection of torch's and numba's objects would hold up several sweeps
        stopping = threading.Event()
        on_signals(stopping.set)
        node.start()
        executor = SingleThreadedExecutor()
        executor.add_node(node)
        while not stopping.is_set() and (rig is None or rig.exit_status is None):
            executor.spin_once(SPIN_S)
        node.stop()
        node.destroy_node()
        return (rig.exit_status or 0) if rig else 0
    finally:
        rclpy.try_shutdown()


def main() -> NoReturn:
    on_signals(lambda: os._exit(0))
    memory.keep_freed()
    sys.setswitchinterval(GIL_SWITCH_S)
    try:
        status = _run()
    except Exception as error:
        sys.exit(f"registration_node: {describe_error(error)}")
    sys.stdout.flush()
    os._exit(status)  # a registration may still be running, and launch waits only five seconds


if __name__ == "__main__":
    main()
