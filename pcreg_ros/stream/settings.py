"""Settings for streams of clouds, around the engine's own."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pcreg_ros.io.user_paths import user_path
from pcreg_ros.options import Option, check_fields, check_names, option, options
from pcreg_ros.registration.settings import Settings

# The sensors' names, which also name their topics and begin their parameters.
SOURCE, TARGET = "source", "target"

_RELIABILITY = ("auto", "reliable", "best_effort")
_DURABILITY = ("auto", "volatile", "transient_local")
_MATCHED = "Of the {} subscription. auto matches the publisher."


@dataclass(frozen=True)
class SensorSettings:
    frame: str
    reliability: str
    durability: str


@dataclass(frozen=True)
class StreamSettings:
    engine: Settings = field(default_factory=Settings)
    mode: str = option(
        "register",
        "register searches every pair, track follows the last pose, calibrate fuses one extrinsic.",
        choices=("register", "track", "calibrate"),
    )
    pairing: str = option(
        "auto",
        "auto pairs by stamp, or by arrival when the clocks differ.",
        choices=("auto", "stamp", "arrival"),
    )
    max_pair_gap_s: float = option(0.1, "The longest time between the two clouds of a pair.", high=3600)
    deskew: bool = option(
        True,
        "Take the motion out of clouds with point times. Turn it off if they come deskewed.",
    )
    fixed_target: bool = option(False, "Keep the last target for every source, as a latched target is kept.")
    target_file: str = option(
        "",
        "A file or a folder of tiles as a fixed target, in frame map unless target_frame is set.",
    )
    max_radius_m: float = option(500.0, "A wider source is taken to be in the wrong unit, and is rejected.")
    source_frame: str = option("", "Use this in place of the source's frame_id.")
    target_frame: str = option("", "Use this in place of the target's frame_id.")
    base_frame: str = option("base_link", "The frame whose pose a message on initialpose gives.")
    initial_pose: tuple[float, ...] = option(
        (),
        "A rough pose of base_frame in the fixed target: x, y and yaw, or x, y, z, roll, pitch and yaw.",
        lengths=(3, 6),
    )
    transform_tolerance_s: float = option(
        0.5, "How far ahead map -> odom is dated. 0 gives it once, at the scan's stamp.", high=60
    )
    publish_tf: bool = option(True, "Publish the result on /tf, or on /tf_static when calibrating.")
    invert_tf: bool = option(False, "Make the source's frame the parent and the target's the child.")
    tf_discovery_s: float = option(
        1.0, "How long the first transforms wait for the rest of the tf tree.", high=600
    )
    calibration_file: str = option("", "Where a calibration is written. Empty makes a new file in ~/.ros.")
    calibration_pairs: int = option(5, "The fewest sweeps of a stop that make a calibration.", low=2, high=30)
    mount_frame: str = option(
        "", "The child link of the sensor's mounting joint. Empty finds it in the tree."
    )
    source_reliability: str = option("auto", _MATCHED.format("source"), choices=_RELIABILITY)
    source_durability: str = option("auto", _MATCHED.format("source"), choices=_DURABILITY)
    target_reliability: str = option("auto", _MATCHED.format("target"), choices=_RELIABILITY)
    target_durability: str = option("auto", _MATCHED.format("target"), choices=_DURABILITY)

    def __post_init__(self) -> None:
        check_fields(self)
        for text in (self.engine.model, self.target_file, self.calibration_file):
            user_path(text)

    @property
    def target_path(self) -> Path | None:
        return user_path(self.target_file) if self.target_file else None

    @property
    def calibration_path(self) -> Path | None:
        return user_path(self.calibration_file) if self.calibration_file else None

    @property
    def input_paths(self) -> list[Path | None]:
        """The files that the settings name, and that no output may replace."""
        return [user_path(self.engine.model), self.target_path]

    @property
    def sensors(self) -> dict[str, SensorSettings]:
        """By sensor name."""
        return {
            SOURCE: SensorSettings(self.source_frame, self.source_reliability, self.source_durability),
            TARGET: SensorSettings(self.target_frame, self.target_reliability, self.target_durability),
        }

    @classmethod
    def from_values(cls, values: Mapping[str, Any]) -> "StreamSettings":
        """From flat names, as in a parameter file."""
        check_names(values, ALL_OPTIONS)
        engine = {name: value for name, value in values.items() if name in options(Settings)}
        own = {name: value for name, value in values.items() if name not in engine}
        return cls(Settings(**engine), **own)


ALL_OPTIONS: dict[str, Option] = options(StreamSettings) | options(Settings)
RCLPY_PARAMETERS = ("use_sim_time", "start_type_description_service", "qos_overrides")  # prefixes
