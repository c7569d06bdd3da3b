"""pcreg bag"""

import json
import logging
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from pcreg_ros.cli.common import REJECTED, check_outputs, pose_text
from pcreg_ros.cli.setting_options import with_settings
from pcreg_ros.registration.codes import Code
from pcreg_ros.stream.notices import Notice, Throttle, log
from pcreg_ros.stream.settings import ALL_OPTIONS, StreamSettings

if TYPE_CHECKING:
    from pcreg_ros.io.bags.reader import Bag
    from pcreg_ros.stream.session import Session


@with_settings(name for name in ALL_OPTIONS if not name.endswith(("_reliability", "_durability")))
def bag(
    path: Annotated[Path, Argument(metavar="BAG", help="A bag's folder, or a .mcap, .db3 or .bag file.")],
    *,
    settings: StreamSettings,
    source: Annotated[
        str | None, Option(help="The topic to move. Alone, each scan is aligned to the one before.")
    ] = None,
    target: Annotated[str | None, Option(help="The topic that stays.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object for each pair.")] = False,
    trajectory: Annotated[Path | None, Option(help="Write the accepted poses here, in TUM's format.")] = None,
    plot: Annotated[Path | None, Option(help="Draw pose, fitness and latency into this PNG.")] = None,
    output: Annotated[
        Path | None, Option(help="Write a new bag with the inputs, tf and the registered clouds.")
    ] = None,
) -> None:
    """Run a recording through the node's logic, or list its cloud topics. Exits 0 if any pair is accepted."""
    from pcreg_ros.io.bags.reader import Bag

    calibration, map_file = (
        Path(name).expanduser() if name else None
        for name in (settings.calibration_file, settings.target_file)
    )
    check_outputs([trajectory, output, calibration], [path, map_file], plot)
    with Bag(path) as opened:
        if not (source or target):
            _list_topics(opened, as_json)
            return
        if source and target and map_file:
            raise ValueError("give --target or target_file, not both")
        topics = [opened.cloud_topic(name) for name in (source, target) if name]
        if len(topics) == 1 and not map_file and settings.mode == "calibrate":
            raise ValueError("calibrating needs both --source and --target")
        session = _run(opened, topics, settings, as_json, trajectory, plot, output)
    raise Exit(0 if session.report() else REJECTED)


def _list_topics(opened: "Bag", as_json: bool) -> None:
    from pcreg_ros.io.bags.summary import summarise

    for topic in summarise(opened):
        line = (
            f"{topic.topic}: {topic.count} clouds, {topic.rate_hz:.1f} Hz, "
            f"frame {topic.frame or '(empty)'}, {topic.points:,} points"
        )
        print(json.dumps(vars(topic)) if as_json else line)
    opened.check_whole()


def _log_to_stderr() -> None:
    """Warnings only, and no rejections, since each pair has its line on stdout."""

    def is_rejection(record: logging.LogRecord) -> bool:
        return isinstance(record.msg, Notice) and isinstance(record.msg.code, Code)

    handler = logging.StreamHandler(sys.stderr)
    handler.setLevel(logging.WARNING)
    handler.addFilter(Throttle())
    handler.addFilter(lambda record: not is_rejection(record))
    log.addHandler(handler)


def _run(
    opened: "Bag",
    topics: list[str],
    settings: StreamSettings,
    as_json: bool,
    trajectory: Path | None,
    plot: Path | None,
    output: Path | None,
) -> "Session":
    from tqdm import tqdm

    from pcreg_ros.io.bags.writer import new_bag
    from pcreg_ros.io.messages import NS
    from pcreg_ros.stream.replay import Replay
    from pcreg_ros.stream.session import Session
    from pcreg_ros.stream.trajectory import Trajectory

    _log_to_stderr()
    session = Session(settings)
    session.registrar.warm_up()
    with ExitStack() as stack:
        writer = stack.enter_context(new_bag(output)) if output else None
        replay = Replay(opened, session, topics[0], topics[1] if len(topics) > 1 else None, writer)
        track = stack.enter_context(Trajectory(trajectory, plot, chained=replay.sequential))
        progress = stack.enter_context(
            tqdm(total=sum(map(opened.count, replay.topics)), unit="msg", disable=None, leave=False)
        )
        for outcome in replay.run(progress.update):
            result, stamp_ns = outcome.result, outcome.pair.stamp_ns
            track.add(stamp_ns, result)
            if as_json:
                frames = {
                    "target_frame": outcome.pair.target.frame,
                    "source_frame": outcome.pair.source.frame,
                }
                line = json.dumps(
                    {"stamp": stamp_ns / NS, "stamp_ns": stamp_ns, **frames, **result.to_json()}
                )
            else:
                line = f"{stamp_ns / NS:.3f} " + (
                    pose_text(result.T_target_source) if result.accepted else f"REJECTED, {result.reason}"
                )
            tqdm.write(line)
    if track.pairs or not opened.damage:
        print(
            f"{track.accepted} of {track.pairs} pairs accepted" if track.pairs else replay.why_no_pairs(),
            file=sys.stderr,
        )
    _finish_calibration(session, as_json)
    opened.check_whole()
    return session


def _finish_calibration(session: "Session", as_json: bool) -> None:
    from pcreg_ros.stream.calibration import report as calibration_file

    settings, report = session.settings, session.report()
    if report and settings.calibration_file:
        calibration_file.write(report, Path(settings.calibration_file).expanduser())
    if settings.mode == "calibrate" and report:
        print(f"calibration: {calibration_file.summary(report)}", file=sys.stderr if as_json else sys.stdout)
    elif settings.mode == "calibrate":
        print(f"no calibration: it was still {session.calibrator.state}", file=sys.stderr)
