"""The colours of the pictures and of RViz. The target is neutral, so that any colour is the source's."""

# On white.
TARGET, SOURCE, ACCEPTED, REJECTED = "#9aa6c4", "#f08010", "#087a34", "#d02030"

# On RViz's dark background. config/pcreg.rviz gives the clouds the same ones.
LIT_TARGET, LIT_SOURCE, LIT_ACCEPTED, LIT_REJECTED = "#c8d2eb", "#ffa030", "#50ff64", "#ff6473"
LIT_NO_DATA = "#e6e6e6"
AXES = ("#ff4040", "#40ff40", "#5080ff")
