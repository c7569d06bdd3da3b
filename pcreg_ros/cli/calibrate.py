"""pcreg calibrate"""

import json
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from pcreg_ros.cli.common import REJECTED, log_to_stderr
from pcreg_ros.cli.setting_options import with_settings
from pcreg_ros.stream.settings import ALL_OPTIONS, StreamSettings

if TYPE_CHECKING:
    from pcreg_ros.io.bags.reader import Bag
    from pcreg_ros.stream.calibration.rig_session import RigResult, RigSession

SETTINGS = ("model", "device", "threads", "attempts", "deskew", "max_radius_m")
CROPS = tuple(name for name in ALL_OPTIONS if name.endswith(("_range_m", "_box_m", "_unit_m")))
STILL_SWEEPS = 3  # that make a stop, if the recording has as many
MAX_SENSORS = 16  # every pair is registered


@with_settings(SETTINGS + CROPS)
def calibrate(
    paths: Annotated[
        list[Path], Argument(metavar="BAG | FILE...", help="A bag, or one cloud file a sensor.")
    ],
    *,
    settings: StreamSettings,
    setting_files: list[Path | None],
    reference: Annotated[
        str | None, Option(help="The topic or file that stays. [default: the first file]")
    ] = None,
    source: Annotated[
        list[str] | None, Option(help="A topic to calibrate; repeat it. [default: all]")
    ] = None,
    output: Annotated[Path | None, Option(help="The folder of results. [default: a new one here]")] = None,
    urdf: Annotated[
        Path | None, Option(help="The robot's URDF, as a prior and to copy with new origins.")
    ] = None,
    frame: Annotated[
        list[str] | None, Option(help="TOPIC=FRAME, in place of its frame id; repeat it.")
    ] = None,
    mount: Annotated[list[str] | None, Option(help="TOPIC=LINK: the child of its mounting joint.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object for each sensor.")] = False,
) -> None:
    """Calibrate a rig, parked or driving.

    Exits 0 if every sensor is accepted. The options that begin with --target are the reference's.
    """
    from pcreg_ros.io.bags.reader import Bag, is_bag
    from pcreg_ros.io.bags.records import topic_name
    from pcreg_ros.io.files import READERS, read_file
    from pcreg_ros.io.urdf import Urdf
    from pcreg_ros.stream.calibration.rig_folder import check_folder, write_folder
    from pcreg_ros.stream.calibration.rig_session import RigSession

    folder, robot = output or Path(time.strftime("calibration_%Y%m%d_%H%M%S")), Urdf(urdf) if urdf else None
    check_folder(folder, robot, [*paths, *setting_files])
    if len(paths) == 1 and (paths[0].suffix.lower() in READERS or not is_bag(paths[0])):
        raise ValueError(f"{paths[0]}: give a bag, or a cloud file for each of two or more sensors")
    log_to_stderr()
    with ExitStack() as stack:
        bag = stack.enter_context(Bag(paths[0])) if len(paths) == 1 else None
        first, *others = names = _topics(bag, reference, source) if bag else _files(paths, reference, source)
        if len(names) > MAX_SENSORS:
            raise ValueError(f"{len(names)} sensors are more than the {MAX_SENSORS} that one run takes")
        frames, mounts = (
            _by_sensor(entries, names, topic_name if bag else _file_name) for entries in (frame, mount)
        )
        settings = replace(settings, target_frame=frames.get(first, ""))
        sources = {
            name: replace(settings, source_frame=frames.get(name, ""), mount_frame=mounts.get(name, ""))
            for name in others
        }
        still_sweeps = min(STILL_SWEEPS, *(bag.count(name) or STILL_SWEEPS for name in names)) if bag else 1
        session = RigSession(first, sources, still_sweeps, live=False, urdf=robot)
        if bag:
            _replay(bag, session, names)
        else:
            for name in names:
                session.add_file(name, read_file(Path(name)), Path(name).stem)
        session.calibrator.finish()
        result = session.result()
        _print(result, as_json)
        written = write_folder(session, result, folder, whole=result.accepted and not (bag and bag.damage))
        _print_files(session, result, written)
        if bag:
            bag.check_whole()
    raise Exit(0 if result.accepted else REJECTED)


def _topics(bag: "Bag", reference: str | None, sources: list[str] | None) -> list[str]:
    """The reference first."""
    if reference is None:
        raise ValueError(
            f"{bag.path}: give --reference; its cloud topics are: {', '.join(bag.cloud_topics) or 'none'}"
        )
    topics = list(dict.fromkeys(map(bag.cloud_topic, [reference, *(sources or bag.cloud_topics)])))
    if len(topics) < 2:
        raise ValueError(f"{bag.path}: there is no cloud topic to calibrate against {topics[0]}")
    return topics


def _file_name(text: str) -> str:
    return str(Path(text))


def _files(paths: list[Path], reference: str | None, sources: list[str] | None) -> list[str]:
    names = list(map(str, paths))
    if sources:
        raise ValueError("--source chooses topics of a bag; files are all calibrated")
    if len({path.resolve() for path in paths}) < len(paths):
        raise ValueError("a file is given twice")
    if reference is None:
        return names
    chosen = [str(path) for path in paths if _file_name(reference) in (str(path), path.name, path.stem)]
    if len(chosen) != 1:
        raise ValueError(f"--reference {reference} must be one of the files: {', '.join(names)}")
    return list(dict.fromkeys([*chosen, *names]))


def _by_sensor(
    entries: list[str] | None, names: list[str], full_name: Callable[[str], str]
) -> dict[str, str]:
    values = {}
    for entry in entries or ():
        name, _, value = entry.partition("=")
        if not value or full_name(name) not in names:
            raise ValueError(f"{entry!r} must be SENSOR=FRAME, for one of {', '.join(names)}")
        values[full_name(name)] = value
    return values


def _replay(bag: "Bag", session: "RigSession", topics: list[str]) -> None:
    from rosbags.serde import SerdeError
    from tqdm import tqdm

    from pcreg_ros.io.messages import TF_TYPE
    from pcreg_ros.stream.notices import Notice, StreamCode, log
    from pcreg_ros.stream.tf.tree import valid_edges

    tf_topics = {topic.name for topic in bag.counts if topic.message_type == TF_TYPE} & {"/tf", "/tf_static"}
    wanted, arrival_ns = {*topics, *tf_topics}, 0
    for record in tqdm(
        bag.records(wanted), total=sum(map(bag.count, wanted)), unit="msg", disable=None, leave=False
    ):
        topic, arrival_ns = record.topic.name, max(arrival_ns, record.time_ns)
        try:
            message = record.message()
        except SerdeError as error:
            log.warning(Notice(StreamCode.MALFORMED_MESSAGE, f"dropped a message on {topic}: {error}", topic))
            continue
        if topic in topics:
            session.add_cloud(topic, message, arrival_ns)
            continue
        for edge in valid_edges(message, static=topic == "/tf_static"):
            session.add_edge(edge)


def _print(result: "RigResult", as_json: bool) -> None:
    from pcreg_ros.stream.calibration.rig_summary import sensor_values, summary

    for sensor in result.sensors if as_json else ():
        print(json.dumps(sensor_values(sensor)))
    print(summary(result), file=sys.stderr if as_json else sys.stdout, flush=True)


def _print_files(session: "RigSession", result: "RigResult", written: list[Path]) -> None:
    from pcreg_ros.stream.calibration.rig_folder import in_urdf

    print(f"wrote into {written[0].parent}: {', '.join(path.name for path in written)}", file=sys.stderr)
    if (urdf := session.urdf) is None:
        return
    for sensor in result.sensors:
        if (joint := sensor.joint) and not in_urdf(urdf, joint.parent, joint.child):
            cause = (
                "is xacro" if urdf.is_xacro else f"has no fixed joint from {joint.parent} to {joint.child}"
            )
            print(
                f"{urdf.path} {cause}, so paste the origin of {joint.child} from origins.xml", file=sys.stderr
            )
