"""pcreg register"""

import json
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from pcreg_ros.cli.common import REJECTED, check_picture, pose_text, say_when_compiling
from pcreg_ros.cli.setting_options import with_settings
from pcreg_ros.io.safe_outputs import check_outputs
from pcreg_ros.options import numbers, options
from pcreg_ros.registration.settings import Settings
from pcreg_ros.stream.settings import StreamSettings

if TYPE_CHECKING:
    from pcreg_ros.geometry.arrays import Transform
    from pcreg_ros.registration.cloud import Cloud
    from pcreg_ros.registration.result import Registration

GUESS_HELP = (
    "A rough T_target_source: 'x y z roll pitch yaw' in metres and radians, 'x y z qx qy qz qw', "
    "a matrix's 16 numbers, or a file with one of those or with the output of --json."
)


@with_settings(options(Settings))
def register(
    source: Annotated[Path, Argument(help="The cloud or mesh to move.")],
    target: Annotated[Path, Argument(help="The cloud or mesh that stays.")],
    *,
    settings: StreamSettings,
    setting_files: list[Path | None],
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
    output: Annotated[
        Path | None, Option(help="Write the registered source here, if it is accepted.")
    ] = None,
    plot: Annotated[Path | None, Option(help="Draw the result and its residuals into this picture.")] = None,
    view: Annotated[bool, Option("--view", help="Show the result in Open3D's window.")] = False,
    guess: Annotated[str | None, Option(help=GUESS_HELP)] = None,
) -> None:
    """Align two files. Exits 0 if the pose is accepted, 1 if it is rejected, 2 on bad input."""
    from pcreg_ros.io import files

    guess_file = Path(guess) if guess and os.path.isfile(guess) else None
    check_picture(plot)
    check_outputs([output, plot], [source, target, guess_file, *setting_files])
    if output:
        files.check_writable(output)
    if view and sys.platform == "linux" and not {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys():
        raise ValueError("--view needs a display; use --plot instead")
    T_guess = None if guess is None else _read_guess(guess)
    source_file, target_file = files.read_file(source), files.read_file(target)

    from pcreg_ros.registration.registrar import Registrar

    say_when_compiling()
    registrar = Registrar(settings.engine)
    clouds = registrar.load(source_file.xyz, "source"), registrar.load(target_file.xyz, "target")
    result = registrar.register(*clouds, guess=T_guess)
    print(json.dumps(result.to_json()) if as_json else _describe(result), flush=True)
    if output and result.accepted:
        files.write_file(source_file.moved(result.T_target_source, settings.engine.source_unit_m), output)
    elif output:
        print(f"pcreg: {output} was not written, since the pose is rejected", file=sys.stderr)
    if plot:
        from pcreg_ros.io.registration_plot import plot_registration

        plot_registration(*clouds, result, plot)
    if view:
        _show(*clouds, result)
    raise Exit(0 if result.accepted else REJECTED)


def _read_guess(guess: str) -> "Transform":
    import numpy as np

    from pcreg_ros.geometry.transforms import from_quaternion, from_rpy

    is_file = os.path.isfile(guess)
    name = f"--guess {guess}" if is_file else "--guess, which names no file,"
    try:
        text = Path(guess).read_text("utf-8-sig") if is_file else guess
        if text.lstrip().startswith("{"):
            text = str(json.loads(text).get("T_target_source"))
    except ValueError as error:
        raise ValueError(f"{name} cannot be read: {error}") from error
    values = numbers(text, name)
    if len(values) == 6:
        return from_rpy(values[3:], values[:3])
    if len(values) == 7:
        return from_quaternion(values[3:], values[:3])
    if len(values) in (12, 16):
        return np.reshape([*values, 0, 0, 0, 1][:16], (4, 4))
    raise ValueError(f"--guess has {len(values)} numbers. {GUESS_HELP}")


def _describe(result: "Registration") -> str:
    from pcreg_ros.geometry.transforms import quaternion
    from pcreg_ros.io.pose_wording import row_text

    T = result.T_target_source
    lines = [
        f"{'accepted' if result.accepted else 'REJECTED'}, {result.reason}",
        pose_text(T, result.covariance if result.accepted else None),
        f"quaternion (xyzw) {row_text(quaternion(T), 6)}",
        "T_target_source:",
        *("".join(f" {round(value, 6) + 0:11.6f}" for value in row) for row in T),
        f"confidence {result.confidence:.3f}, fitness {result.fitness:.2f}",
    ]
    stages = ", ".join(f"{stage} {1e3 * seconds:.0f}" for stage, seconds in result.timings.items())
    return "\n".join([*lines, f"ms, with first-call set-up: {stages}"])


def _show(source: "Cloud", target: "Cloud", result: "Registration") -> None:
    from contextlib import redirect_stdout

    import open3d as o3d
    from matplotlib.colors import to_rgb

    from pcreg_ros.geometry.transforms import apply
    from pcreg_ros.io import palette

    moved_m = apply(result.T_target_source, source.points + source.centre_m) - target.centre_m
    verdict = palette.ACCEPTED if result.accepted else palette.REJECTED
    shown = [
        o3d.geometry.PointCloud(o3d.utility.Vector3dVector(points.astype(float))).paint_uniform_color(
            to_rgb(colour)
        )
        for points, colour in ((target.points, palette.TARGET), (moved_m, verdict))
    ]
    with redirect_stdout(sys.stderr):
        o3d.visualization.draw_geometries(shown, f"pcreg: {result.reason}", 1280, 800)
