"""The pcreg command. Subcommands import their heavy libraries late, so that --help is quick."""

import atexit
import gc
import os
import sys
from importlib.metadata import version
from typing import Annotated, NoReturn

import typer

from pcreg_ros.cli import (
    bag,
    calibrate,
    evaluate,
    export_onnx,
    finetune,
    fit_verdict,
    make_map,
    play,
    register,
    simulate,
    train,
)
from pcreg_ros.ros.failures import describe_error

FAILED = 2  # never Python's own 1, which means that a pose was rejected

app = typer.Typer(
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in (
    register.register,
    bag.bag,
    calibrate.calibrate,
    make_map.make_map,
    play.play,
    simulate.simulate,
    train.train,
    finetune.finetune,
    fit_verdict.fit_verdict,
    evaluate.evaluate,
    export_onnx.export,
):
    # Whole, since typer would cut a first sentence to the terminal's width.
    summary = (command.__doc__ or "").partition(". ")[0].rstrip(".") + "."
    app.command("map" if command is make_map.make_map else None, short_help=summary)(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"pcreg {version('pcreg_ros')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", help="Show the version and exit.", callback=_print_version)
    ] = False,
) -> None:
    """Align point clouds with no guess and no tuning."""


def main() -> NoReturn:
    atexit.register(gc.freeze)  # collecting torch's and numba's objects on the way out takes over a second
    try:
        status = app(sys.argv[1:] or ["--help"], prog_name="pcreg", standalone_mode=False)
        sys.stdout.flush()
    except SystemExit:  # how typer reports a broken pipe
        _fail("the output was closed")
    except typer.TyperException as error:
        _fail(" ".join(error.format_message().split()))
    except Exception as error:
        _fail(describe_error(error))
    sys.exit(status)


def _fail(cause: str) -> NoReturn:
    print(f"pcreg: {cause}", file=sys.stderr)
    try:
        sys.stdout.flush()
    except OSError:  # Python would try again on leaving, and change the status
        os._exit(FAILED)
    sys.exit(FAILED)
