"""pcreg play"""

import signal
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def play(
    path: Annotated[Path, Argument(metavar="BAG", help="A bag's folder, or a .mcap, .db3 or .bag file.")],
    rate: Annotated[float, Option(min=0.001, help="1 is real time.")] = 1.0,
    loop: Annotated[bool, Option("--loop", help="Start again at the end.")] = False,
    wait: Annotated[float, Option(min=0, help="Seconds to wait for a cloud subscriber first.")] = 2.0,
) -> None:
    """Publish a bag's clouds, tf and /clock. Needs rclpy, but not rosbag2."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        from pcreg_ros.io.bags.reader import Bag
        from pcreg_ros.ros import player

        with Bag(path) as bag:
            if not bag.cloud_topics:
                raise ValueError(f"{path}: it holds no PointCloud2 messages")
            player.play(bag, rate=rate, loop=loop, wait_s=wait)
            bag.check_whole()
