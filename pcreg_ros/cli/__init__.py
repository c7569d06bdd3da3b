"""The pcreg command. Subcommands import their heavy libraries late, so that --help is quick."""

import sys
from typing import NoReturn

import typer

from pcreg_ros.cli import (
    bag,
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
from pcreg_ros.ros.main import missing_module

BAD_INPUT = 2

app = typer.Typer(
    help="Align point clouds with no guess and no tuning.",
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in (
    register.register,
    bag.bag,
    make_map.make_map,
    play.play,
    simulate.simulate,
    train.train,
    finetune.finetune,
    fit_verdict.fit_verdict,
    evaluate.evaluate,
    export_onnx.export,
):
    app.command("map" if command is make_map.make_map else None)(command)


def main() -> NoReturn:
    try:
        sys.exit(app(sys.argv[1:] or ["--help"], prog_name="pcreg", standalone_mode=False))
    except ModuleNotFoundError as error:
        cause = missing_module(error)
    except typer.TyperException as error:
        cause = error.format_message()
    except (ValueError, OSError) as error:
        cause = str(error)
    print(f"pcreg: {' '.join(cause.split())}", file=sys.stderr)
    sys.exit(BAD_INPUT)
