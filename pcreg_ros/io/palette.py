"""The colours of the pictures and of RViz. The target is neutral, so that any colour is the source's."""

# On white.
TARGET, SOURCE, ACCEPTED, REJECTED = "#9aa6c4", "#f08010", "#087a34", "#d02030"

# On RViz's dark background. config/pcreg.rviz gives the clouds the same ones.
LIT_TARGET, LIT_SOURCE, LIT_ACCEPTED, LIT_REJECTED = "#c8d2eb", "#ffa030", "#50ff64", "#ff6473"
LIT_NO_DATA = "#e6e6e6"
AXES = ("#ff4040", "#40ff40", "#5080ff")

# Of a rig's sensors, on either background.
_SENSORS = ("#3c8ce6", "#f08c00", "#10b464", "#dc50c8", "#b4783c", "#28c8dc", "#c8b400")


def sensor_colour(number: int) -> str:
    return _SENSORS[number % len(_SENSORS)]


def rgb_bytes(colour: str) -> list[int]:
    return list(bytes.fromhex(colour.removeprefix("#")))
