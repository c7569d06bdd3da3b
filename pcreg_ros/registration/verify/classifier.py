"""A logistic model of whether a pose is right. tools/fit_verdict.py fits it on simulated pairs."""

import json
from collections.abc import Mapping
from pathlib import Path

WEIGHTS_FILE = Path(__file__).with_name("confidence.json")
_MODELS: dict[str, dict[str, float]] = json.loads(WEIGHTS_FILE.read_text("utf-8"))


def log_odds(signs: Mapping[str, float]) -> float:
    weights = _MODELS["with_matches" if "matches" in signs else "dense_only"]
    return weights["bias"] + sum(weights[name] * value for name, value in signs.items())
