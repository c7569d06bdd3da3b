"""Settings on the command line: an option for each, and the node's YAML file."""

import inspect
from collections.abc import Callable, Iterable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from pcreg_ros.options import check_names
from pcreg_ros.stream.settings import ALL_OPTIONS, RCLPY_PARAMETERS, StreamSettings

Command = Callable[..., None]


def with_settings(names: Iterable[str]) -> Callable[[Command], Command]:
    """Give a command --config and an option for each named setting, in place of its `settings` parameter."""
    chosen = {name: ALL_OPTIONS[name] for name in names}

    def decorate(command: Command) -> Command:
        @wraps(command)
        def run(config: Path | None, **arguments: Any) -> None:
            given = {name: value for name in chosen if (value := arguments.pop(name)) is not None}
            given |= {name: numbers(given[name], name) for name in given if chosen[name].default == ()}
            command(
                settings=StreamSettings.from_values((read_config(config) if config else {}) | given),
                **arguments,
            )

        def parameter(name: str, kind: Any, description: str) -> inspect.Parameter:
            annotation = Annotated[kind | None, typer.Option(help=description, show_default=False)]
            return inspect.Parameter(
                name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
            )

        own = [p for p in inspect.signature(command).parameters.values() if p.name != "settings"]
        added = [parameter("config", Path, "A parameter file, as the node takes. Options override it.")]
        for name, option in chosen.items():
            choices = f" One of: {', '.join(option.choices)}." if option.choices else ""
            default = f" [default: {option.default}]" if option.default not in ("", ()) else ""
            kind = str if option.default == () else type(option.default)
            added.append(parameter(name, kind, option.description + choices + default))
        run.__annotations__ = {p.name: p.annotation for p in own + added}
        run.__dict__["__signature__"] = inspect.Signature(own + added)
        return run

    return decorate


def numbers(text: str, name: str) -> list[float]:
    try:
        return [float(word) for word in text.translate(str.maketrans(",;[]", "    ")).split()]
    except ValueError as error:
        raise ValueError(f"{name} must be numbers separated by commas or blanks, not {text!r}") from error


def read_config(path: Path) -> dict[str, Any]:
    """The values under `pcreg` or `/**` in a ROS parameter file, or those of a flat mapping."""
    import yaml

    try:
        content = yaml.safe_load(path.read_bytes()) or {}
        if not isinstance(content, dict):
            raise ValueError("it is not a mapping of settings")
        sections = {
            str(node): v["ros__parameters"] or {}
            for node, v in content.items()
            if isinstance(v, dict) and "ros__parameters" in v
        }
        ours = [
            v
            for node, v in sections.items()
            if len(sections) == 1 or node.rpartition("/")[2] in ("pcreg", "**", "*")
        ]
        if sections and not ours:
            raise ValueError(f"none of its nodes ({', '.join(sections)}) is pcreg")
        values = {
            k: v
            for section in ours or [content]
            for k, v in dict(section).items()
            if not str(k).startswith(RCLPY_PARAMETERS)
        }
        check_names(values, ALL_OPTIONS)
        # YAML 1.1 reads 1e-3 as text, and ROS as a number.
        values |= {
            k: float(v)
            for k, v in values.items()
            if isinstance(v, str) and type(ALL_OPTIONS[k].default) is float
        }
        return {name: ALL_OPTIONS[name].check(name, value) for name, value in values.items()}
    except (yaml.YAMLError, TypeError, ValueError) as error:
        raise ValueError(f"{path}: {error}") from error
