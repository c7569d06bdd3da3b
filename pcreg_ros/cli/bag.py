"""pcreg bag"""

import json
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from pcreg_ros.cli.common import REJECTED, check_picture, log_to_stderr, pose_text
from pcreg_ros.cli.setting_options import only_one, with_settings
from pcreg_ros.io.atomic import draft_for, put_in_place
from pcreg_ros.io.safe_outputs import check_outputs, holds_result, places_for
from pcreg_ros.stream.settings import ALL_OPTIONS, SOURCE, TARGET, StreamSettings

if TYPE_CHECKING:
    from pcreg_ros.io.bags.reader import Bag
    from pcreg_ros.stream.events import PairRegistered
    from pcreg_ros.stream.link import Link
    from pcreg_ros.stream.session import Session


@with_settings(name for name in ALL_OPTIONS if not name.endswith(("_reliability", "_durability")))
def bag(
    path: Annotated[Path, Argument(metavar="BAG", help="A bag's folder, or a .mcap, .db3 or .bag file.")],
    *,
    settings: StreamSettings,
    setting_files: list[Path | None],
    sources: Annotated[
        list[str] | None, Option("--source", help="The topic to move. Alone, it gives odometry.")
    ] = None,
    targets: Annotated[list[str] | None, Option("--target", help="The topic that stays.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object for each pair.")] = False,
    trajectory: Annotated[Path | None, Option(help="Write the accepted poses here, in TUM's format.")] = None,
    plot: Annotated[Path | None, Option(help="Draw pose, fitness and latency into this PNG.")] = None,
    output: Annotated[
        Path | None, Option(help="Write a new bag with the inputs, tf and the registered clouds.")
    ] = None,
) -> None:
    """Run a recording through the node's logic, or list its cloud topics. Exits 0 if any pair is accepted."""
    from pcreg_ros.io.bags.reader import Bag

    map_file = settings.target_path
    source, target = only_one(sources, "--source"), only_one(targets, "--target")
    with Bag(path) as opened:
        if not (source or target):
            _list_topics(opened, as_json)
            return
        check_picture(plot)
        check_outputs([trajectory, plot, output, settings.calibration_path], [path, *setting_files])
        if source and target and map_file:
            raise ValueError("give --target or target_file, not both")
        topics = [opened.cloud_topic(name) for name in (source, target) if name]
        if len(topics) == 1 and not map_file and settings.mode == "calibrate":
            raise ValueError("calibrating needs both --source and --target")
        cloud_topics = dict(zip((SOURCE, TARGET), topics, strict=False))  # a lone topic is the source
        session = _run(opened, cloud_topics, settings, as_json, trajectory, plot, output)
        if settings.mode == "calibrate":
            _print_calibration(session.link, as_json)
        opened.check_whole()
    if lost := _lost_the_way(session):
        print("pcreg: odometry lost the way, so the trajectory ends early", file=sys.stderr)
    raise Exit(0 if session.link.measurement and not lost else REJECTED)


def _list_topics(opened: "Bag", as_json: bool) -> None:
    from pcreg_ros.io.bags.summary import summarise

    for topic in summarise(opened):
        line = (
            f"{topic.topic}: {topic.count} clouds, {topic.rate_hz:.1f} Hz, "
            f"frame {topic.frame or '(empty)'}, {topic.points:,} points"
        )
        print(json.dumps(vars(topic)) if as_json else line)
    opened.check_whole()


def _run(
    opened: "Bag",
    cloud_topics: dict[str, str],
    settings: StreamSettings,
    as_json: bool,
    trajectory: Path | None,
    plot: Path | None,
    output: Path | None,
) -> "Session":
    from tqdm import tqdm

    from pcreg_ros.io.bags.writer import new_bag
    from pcreg_ros.stream.events import PairRegistered, SaveFailed
    from pcreg_ros.stream.replay import Replay
    from pcreg_ros.stream.trajectory import Trajectory

    log_to_stderr()
    save_error = None
    with ExitStack() as stack:
        writer = stack.enter_context(new_bag(output)) if output else None
        replay = Replay(opened, settings, cloud_topics, writer)
        replay.session.warm_up()
        session = replay.session
        tum, picture = (stack.enter_context(draft_for(file)) if file else None for file in (trajectory, plot))
        messages = sum(opened.count(topic) for topic in replay.topics)
        with (
            Trajectory(tum, picture, chained=session.steps is not None) as poses,
            tqdm(total=messages, unit="msg", disable=None, leave=False) as progress,
        ):
            for event in replay.run(progress.update):
                match event:
                    case PairRegistered(pair, result):
                        poses.add(pair, result)
                        tqdm.write(_json_line(event) if as_json else _text_line(event))
                    case SaveFailed(error):
                        save_error = error  # raised once the other outputs are safely written
        whole = session.health.counts.accepted > 0 and not opened.damage and not _lost_the_way(session)
        for draft, file in ((tum, trajectory), (picture, plot)):
            if draft and file:
                _keep(draft, file, whole)
    counts = session.health.counts
    if pairs := counts.accepted + counts.rejected:
        print(f"{counts.accepted} of {pairs} pairs accepted", file=sys.stderr)
    elif not opened.damage:
        print(replay.why_no_pairs(), file=sys.stderr)
    if save_error:
        raise save_error
    return session


def _lost_the_way(session: "Session") -> bool:
    return bool(session.steps and session.steps.lost)


def _keep(draft: Path, path: Path, whole: bool) -> None:
    (place,) = places_for([path], whole=whole)
    if place == path:
        put_in_place(draft, path)
    elif holds_result(draft):
        put_in_place(draft, place)
        print(f"pcreg: the run is not whole, so {path} is kept, and {place} written", file=sys.stderr)
    else:
        print(f"pcreg: no pose was accepted, so {path} is kept", file=sys.stderr)


def _json_line(event: "PairRegistered") -> str:
    from pcreg_ros.io.messages import NS

    pair = event.pair
    stamps = {"stamp": pair.stamp_ns / NS, "stamp_ns": pair.stamp_ns}
    frames = {"target_frame": pair.target.frame, "source_frame": pair.source.frame}
    return json.dumps({**stamps, **frames, **event.result.to_json()})


def _text_line(event: "PairRegistered") -> str:
    from pcreg_ros.io.messages import NS

    result = event.result
    verdict = (
        pose_text(result.T_target_source, result.covariance)
        if result.accepted
        else f"REJECTED, {result.reason}"
    )
    return f"{event.pair.stamp_ns / NS:.3f} {verdict}"


def _print_calibration(link: "Link", as_json: bool) -> None:
    from pcreg_ros.stream.calibration import report

    if calibration := link.describe():
        print(f"calibration: {report.summary(calibration)}", file=sys.stderr if as_json else sys.stdout)
    else:
        print(f"no calibration: {link.mounting().state}", file=sys.stderr)
