"""The mountings of a rig's sensors, from stops and from driving, and their files."""
