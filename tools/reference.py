"""Rewrite config/pcreg.yaml and docs/settings.md from the settings: python -m tools.reference"""

import json
import textwrap
from pathlib import Path

from pcreg_ros.options import Option, options
from pcreg_ros.registration.settings import Settings
from pcreg_ros.stream.settings import ALL_OPTIONS, StreamSettings

ROOT = Path(__file__).parents[1]


def _text(option: Option) -> str:
    return option.description + (f" One of: {', '.join(option.choices)}." if option.choices else "")


def config() -> str:
    lines = [
        "# Every parameter at its default. Copy this, change what you need, and pass it as config:=FILE.",
        "/**:",
        "  ros__parameters:",
    ]
    for name, option in ALL_OPTIONS.items():
        lines += textwrap.wrap(_text(option), 110, initial_indent="    # ", subsequent_indent="    # ")
        # ROS cannot read an empty list.
        lines += [
            f"    # {name}: {[10.0, 2.0, 0.5] if option.lengths else [-50.0, -50.0, -2.0, 50.0, 50.0, 10.0]}"
            if option.default == ()
            else f"    {name}: {json.dumps(option.default)}"
        ]
    return "\n".join(lines) + "\n"


def page() -> str:
    def table(settings: type) -> str:
        rows = (
            f"| `{name}` | `{json.dumps(o.default)}` | {_text(o)} |\n"
            for name, o in options(settings).items()
        )
        return "| Name | Default | Meaning |\n|---|---|---|\n" + "".join(rows)

    return (
        "# Settings\n\n"
        "None has to be set. Each is a parameter of the node, which can change while it runs, and an\n"
        "option of `pcreg` with dashes for underscores. `pcreg --config` reads the node's file.\n\n"
        "## The engine\n\nAlso the fields of `pcreg_ros.Settings`, and keywords of `pcreg_ros.register`.\n\n"
        f"{table(Settings)}\n## Streams\n\nFor the node and `pcreg bag`. "
        f"Only the node has the four for QoS.\n\n{table(StreamSettings)}"
    )


FILES = {ROOT / "config/pcreg.yaml": config, ROOT / "docs/settings.md": page}

if __name__ == "__main__":
    for path, make in FILES.items():
        path.write_text(make(), "utf-8")
