"""Finding a scan in a map, or a part in a scene, with no guess or a rough one."""
