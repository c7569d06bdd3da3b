"""Settings on the command line: an option for each, and the node's YAML file."""

import inspect
from collections.abc import Callable, Iterable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from pcreg_ros.cli.config_file import read_config
from pcreg_ros.stream.settings import ALL_OPTIONS, StreamSettings

Command = Callable[..., None]


def with_settings(names: Iterable[str]) -> Callable[[Command], Command]:
    """Give a command --config and an option for each named setting.

    It gets them as `settings`, and the files behind them, which are among its inputs, as `setting_files`.
    """
    chosen = {name: ALL_OPTIONS[name] for name in names}

    def decorate(command: Command) -> Command:
        @wraps(command)
        def run(config: Path | None, node: str | None, **arguments: Any) -> None:
            given = {name: value for name in chosen if (value := arguments.pop(name)) is not None}
            if node and not config:
                raise ValueError("--node chooses a section of --config, which is not given")
            settings = StreamSettings.from_values((read_config(config, node) if config else {}) | given)
            command(settings=settings, setting_files=[config, *settings.input_paths], **arguments)

        def parameter(name: str, kind: Any, description: str) -> inspect.Parameter:
            annotation = Annotated[kind | None, typer.Option(help=description, show_default=False)]
            return inspect.Parameter(
                name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
            )

        declared = inspect.signature(command).parameters.values()
        own = [p for p in declared if p.name not in ("settings", "setting_files")]
        added = [
            parameter("config", Path, "A parameter file, as the node takes. Options override it."),
            parameter("node", str, "Whose settings to take from --config, such as /left/pcreg."),
        ]
        for name, option in chosen.items():
            choices = f" One of: {', '.join(option.choices)}." if option.choices else ""
            default = f" [default: {option.default}]" if option.default not in ("", ()) else ""
            kind = str if option.default == () else type(option.default)
            added.append(parameter(name, kind, option.description + choices + default))
        run.__annotations__ = {p.name: p.annotation for p in own + added}
        run.__dict__["__signature__"] = inspect.Signature(own + added)
        return run

    return decorate


def only_one(topics: list[str] | None, option: str) -> str | None:
    """Typer would silently keep the last."""
    if topics and len(topics) > 1:
        raise ValueError(
            f"{option} is given {len(topics)} times; only `pcreg calibrate` takes several sensors"
        )
    return topics[0] if topics else None
