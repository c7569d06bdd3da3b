"""pcreg map"""

import json
import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from pcreg_ros.cli.common import REJECTED, check_picture, log_to_stderr
from pcreg_ros.cli.setting_options import only_one, with_settings
from pcreg_ros.io.safe_outputs import check_outputs, places_for
from pcreg_ros.stream.settings import StreamSettings

if TYPE_CHECKING:
    from pcreg_ros.io.bags.reader import Bag
    from pcreg_ros.motion.mapper import Survey
    from pcreg_ros.stream.recordings import Recording

SETTINGS = ("model", "device", "threads", "deskew", "max_radius_m")
CROPS = ("source_min_range_m", "source_max_range_m", "source_box_m", "source_unit_m")


@with_settings(SETTINGS + CROPS)
def make_map(
    path: Annotated[Path, Argument(metavar="BAG", help="A bag, or a folder of cloud files in name order.")],
    *,
    settings: StreamSettings,
    setting_files: list[Path | None],
    sources: Annotated[
        list[str] | None, Option("--source", help="The topic of scans, if the bag has several.")
    ] = None,
    output: Annotated[Path, Option(help="The map.")] = Path("map.pcd"),
    trajectory: Annotated[
        Path | None, Option(help="The poses, in TUM's format. [default: beside the map]")
    ] = None,
    plot: Annotated[Path | None, Option(help="A picture from above. [default: beside the map]")] = None,
    voxel_m: Annotated[float | None, Option(min=1e-4, help="Of the map. [default: by the scene]")] = None,
    as_json: Annotated[bool, Option("--json", help="Print the summary as one JSON object.")] = False,
) -> None:
    """Make a map from one moving sensor. Exits 1 if a part of the way could not be joined to it."""
    from tqdm import tqdm

    from pcreg_ros.io import files
    from pcreg_ros.io.bags.reader import Bag, is_bag
    from pcreg_ros.io.plots import plot_map
    from pcreg_ros.stream.mapping import MapMaker, usual_voxel_m
    from pcreg_ros.stream.trajectory import write_tum

    trajectory, plot = trajectory or output.with_suffix(".tum"), plot or output.with_suffix(".png")
    files.check_writable(output)
    check_picture(plot)
    check_outputs([output, trajectory, plot], [path, *setting_files])
    log_to_stderr()
    with ExitStack() as stack:
        bag = stack.enter_context(Bag(path)) if is_bag(path) else None
        maker = MapMaker(_recording(path, bag, only_one(sources, "--source")), settings)
        total = len(maker.recording)
        with tqdm(total=total, desc="placing", unit="scan", disable=None, leave=False) as progress:
            survey = maker.survey(partial(_show_progress, progress))
        summary = _summary(survey, total)
        if survey.scans:
            whole = not survey.unjoined and not (bag and bag.damage)
            output, trajectory, plot = places_for([output, trajectory, plot], whole=whole)
            voxel_m = voxel_m or usual_voxel_m(survey)
            with tqdm(total=total, desc="merging", unit="scan", disable=None, leave=False) as progress:
                cloud = maker.merge(survey, voxel_m, progress.update)
            files.write_file(cloud, output)
            write_tum(((scan.stamp_ns, scan.T) for scan in survey.scans), trajectory)
            plot_map(cloud.xyz, [scan.T for scan in survey.scans], survey.loops, plot)
            written = {"map": str(output), "trajectory": str(trajectory), "plot": str(plot)}
            summary |= {"points": len(cloud.records), "voxel_m": voxel_m, **written}
        print(json.dumps(summary) if as_json else _describe(summary))
        if bag:
            bag.check_whole()
    if survey.unjoined or not survey.scans:
        print("pcreg: the map is not whole" if survey.scans else "pcreg: no map was written", file=sys.stderr)
        raise Exit(REJECTED)


def _show_progress(progress: Any, loops: int) -> None:
    progress.set_postfix(loops=loops, refresh=False)
    progress.update()


def _recording(path: Path, bag: "Bag | None", source: str | None) -> "Recording":
    from pcreg_ros.stream.recordings import BagTopic, Folder

    if bag is None:
        return Folder(path)
    if source is None and len(bag.cloud_topics) != 1:
        raise ValueError(
            f"{path}: give --source; its cloud topics are: {', '.join(bag.cloud_topics) or 'none'}"
        )
    return BagTopic(bag, bag.cloud_topic(source or bag.cloud_topics[0]))


def _summary(survey: "Survey", total: int) -> dict[str, Any]:
    left_out = {code.value: scans for code, scans in survey.rejected.items()}
    left_out["unjoined"] = sum(map(len, survey.unjoined))
    left_out["unreadable"] = total - len(survey.scans) - sum(left_out.values())
    return {
        "scans": total,
        "placed": len(survey.scans),
        "left_out": {cause: scans for cause, scans in left_out.items() if scans},
        "loops": len(survey.loops),
        "outvoted_loops": survey.outvoted_loops,
        "unjoined": [
            {"first_scan": track[0].number, "last_scan": track[-1].number} for track in survey.unjoined
        ],
    }


def _describe(summary: dict[str, Any]) -> str:
    causes = ", ".join(f"{scans} {cause}" for cause, scans in summary["left_out"].items())
    outvoted = f", and {summary['outvoted_loops']} outvoted" if summary["outvoted_loops"] else ""
    lines = [
        f"{summary['placed']} of {summary['scans']} scans placed; left out: {causes or 'none'}",
        f"{summary['loops']} loops closed{outvoted}",
    ]
    for track in summary["unjoined"]:
        lines.append(
            f"scans {track['first_scan']} to {track['last_scan']} could not be joined: "
            "the way to them was lost, and they match no one place in the map"
        )
    if "map" in summary:
        lines.append(f"{summary['map']}: {summary['points']:,} points at {summary['voxel_m']:g} m")
        lines.append(f"{summary['trajectory']}: the poses; {summary['plot']}: a view from above")
    return "\n".join(lines)
