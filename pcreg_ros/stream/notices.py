"""Messages for the user. The node and the command each attach their own handler."""

import logging
import time

REPEAT_S = 5.0

log = logging.getLogger("pcreg")
log.setLevel(logging.INFO)


class Throttle(logging.Filter):
    """Lets each kind of message through once in a while, by a clock that bags do not stop.

    A kind is a template and its first argument, up to any colon.
    """

    def __init__(self) -> None:
        super().__init__()
        self._said_s: dict[tuple[str, str], float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        now_s = time.monotonic()
        first = record.args[0] if isinstance(record.args, tuple) and record.args else ""
        kind = str(record.msg), first.split(":")[0] if isinstance(first, str) else ""
        self._said_s = {said: at_s for said, at_s in self._said_s.items() if now_s - at_s < REPEAT_S}
        if kind in self._said_s:
            return False
        self._said_s[kind] = now_s
        return True
