"""What a stream tells its user: a code for programs, and text for people.

The node and `pcreg bag` each attach their own handler to `log`.
"""

import logging
import time
from dataclasses import dataclass
from enum import Enum

from pcreg_ros.registration.codes import Code

REPEAT_S = 5.0  # a lasting problem stays on the screen without flooding it

log = logging.getLogger("pcreg")
log.setLevel(logging.INFO)


class StreamCode(str, Enum):
    """A rejected pair has the engine's `Code` instead."""

    # The state of the streams.
    READY = "ready"
    WAITING_FOR_FIRST_PAIR = "waiting_for_first_pair"
    SILENT_INPUT = "silent_input"
    STAMPS_NEVER_MATCH = "stamps_never_match"
    POSE_EXPIRED = "pose_expired"
    TOO_FEW_CLOUDS = "too_few_clouds"

    # The state of a calibration, which also starts at WAITING_FOR_FIRST_PAIR.
    WAITING_FOR_ACCEPTED_PAIR = "waiting_for_accepted_pair"
    WAITING_FOR_SECOND_SCAN = "waiting_for_second_scan"
    RIG_MOVING = "rig_moving"
    SETTLING = "settling"
    SETTLED = "settled"
    KNOCKED = "knocked"

    # Things that happen.
    MALFORMED_MESSAGE = "malformed_message"
    PAIRING_BY_ARRIVAL = "pairing_by_arrival"
    QOS_CHANGED = "qos_changed"
    UNKNOWN_PARAMETER = "unknown_parameter"
    INITIAL_POSE_OF_SENSOR = "initial_pose_of_sensor"
    INITIAL_POSE_WAITING = "initial_pose_waiting"
    ODOMETRY_IGNORED = "odometry_ignored"
    FAR_FROM_TREE = "far_from_tree"
    NEW_EDGE = "new_edge"
    NO_EDGE = "no_edge"
    UNKNOWN_MOUNT_FRAME = "unknown_mount_frame"
    SAVING = "saving"
    ERROR = "error"

    def __str__(self) -> str:
        return self.value


@dataclass(frozen=True)
class Notice:
    """Pass one to `log` as the message."""

    code: StreamCode | Code
    text: str
    subject: str = ""  # tells apart notices with one code, such as those of two sensors

    def __str__(self) -> str:
        return self.text


class Throttle(logging.Filter):
    """Lets each code and subject through once in a while, by a clock that bags do not stop."""

    def __init__(self) -> None:
        super().__init__()
        self._said_at_s: dict[tuple[StreamCode | Code, str], float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        if not isinstance(record.msg, Notice):
            return True
        now_s, key = time.monotonic(), (record.msg.code, record.msg.subject)
        self._said_at_s = {said: at_s for said, at_s in self._said_at_s.items() if now_s - at_s < REPEAT_S}
        if key in self._said_at_s:
            return False
        self._said_at_s[key] = now_s
        return True
