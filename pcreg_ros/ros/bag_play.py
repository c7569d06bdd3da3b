"""The command line of rosbag2's player."""

from pathlib import Path

import yaml

MATCHING_DELAY_S = "1"  # for the nodes to discover the player's publishers
CLOCK_RATE_HZ = "100"  # ten ticks to a LiDAR's sweep
READ_AHEAD_MESSAGES = "50"  # 300 MB of a 128-beam LiDAR's clouds; the player's default is 1,000


def play_command(bag: Path, *, loop: bool) -> list[str]:
    command = ["ros2", "bag", "play", str(bag), "--delay", MATCHING_DELAY_S]
    command += ["--read-ahead-queue-size", READ_AHEAD_MESSAGES]
    # The stamps are in a recorded clock's time, and Humble would play it beside the player's own.
    if not _message_counts(bag).get("/clock"):
        command += ["--clock", CLOCK_RATE_HZ]
    if loop:
        command.append("--loop")
    return command


def _message_counts(bag: Path) -> dict[str, int]:
    """By topic. Launch runs on the system's Python, which lacks the libraries of our own bag reader."""
    if bag.is_file():
        from rosbag2_py import Info  # type: ignore[import-not-found, unused-ignore]

        topics = Info().read_metadata(str(bag), "").topics_with_message_count
        return {topic.topic_metadata.name: topic.message_count for topic in topics}
    metadata = bag / "metadata.yaml"
    try:
        information = yaml.safe_load(metadata.read_bytes())["rosbag2_bagfile_information"]
        topics = information["topics_with_message_count"]
        return {topic["topic_metadata"]["name"]: topic["message_count"] for topic in topics}
    except (OSError, yaml.YAMLError, KeyError, TypeError) as error:
        raise ValueError(f"bag: {metadata} is missing or damaged; `ros2 bag reindex` makes it") from error
