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
        # Other nodes that share the file could not read an empty list.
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
        "option of `pcreg` with dashes for underscores.\n\n"
        "## Parameter files\n\n"
        "The node, `config:=` and `pcreg --config` read the same files, such as `config/pcreg.yaml` or the\n"
        "output of `ros2 param dump`. Every section that matches the node's full name counts, and a later\n"
        "one wins. `null` is the default, `[]` is empty, and a list may mix whole and decimal numbers.\n\n"
        "`--config` takes the settings of the file's `pcreg`, in whatever namespace, or else of the node\n"
        "that has any. If there are several, choose with `--node /left/pcreg`. An unknown name is an error\n"
        "under a node's own name, and a warning under `/**`. A flat mapping of settings also works.\n\n"
        "## The engine\n\nAlso the fields of `pcreg_ros.Settings`, and keywords of `pcreg_ros.register`.\n\n"
        f"{table(Settings)}\n## Streams\n\nFor the node and `pcreg bag`. "
        f"Only the node has the four for QoS.\n\n{table(StreamSettings)}"
    )


FILES = {ROOT / "config/pcreg.yaml": config, ROOT / "docs/settings.md": page}

if __name__ == "__main__":
    for path, make in FILES.items():
        path.write_text(make(), "utf-8")
