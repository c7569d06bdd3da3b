"""Where a track lies in the map, if odometry lost the way between the two."""

from collections.abc import Sequence

import numpy as np

from pcreg_ros.geometry.arrays import Floats
from pcreg_ros.geometry.transforms import apply, invert
from pcreg_ros.geometry.uncertain import UncertainPose
from pcreg_ros.geometry.voxels import spread_indices
from pcreg_ros.motion.loops import Place
from pcreg_ros.motion.pose_graph import Constraint
from pcreg_ros.registration.cloud import Cloud
from pcreg_ros.registration.registrar import Registrar

TRIED_PLACES = 10
AGREEING = 0.5  # in scales
DRIFT_SHARE = 0.02  # of the way between two places


def join(
    registrar: Registrar, mapped: Sequence[Place], loose: Sequence[Place], poses: Floats
) -> list[Constraint]:
    """Empty unless two of the loose places are found, or the only one, and all that are found agree.

    `poses` is by node: in the map's frame for mapped places, and in their own track's for the loose ones.
    """
    whole = Cloud.clean(np.concatenate([apply(poses[place.node.number], place.points) for place in mapped]))
    numbers = np.array([place.node.number for place in mapped])
    tried = dict.fromkeys([0, *spread_indices(len(loose), TRIED_PLACES), len(loose) - 1])
    constraints: list[Constraint] = []
    T_map_track = None
    for place in (loose[index] for index in tried):
        cloud, number = Cloud.clean(place.points), place.node.number
        result = registrar.register(cloud, whole)
        if not result.accepted:
            continue
        position_m = result.T_target_source[:3, 3]
        if T_map_track is None:
            T_map_track, first_m = result.T_target_source @ invert(poses[number]), position_m
        off_m = np.linalg.norm((T_map_track @ poses[number])[:3, 3] - position_m)
        if off_m > AGREEING * cloud.scale_m + DRIFT_SHARE * np.linalg.norm(position_m - first_m):
            return []
        nearest = numbers[np.linalg.norm(poses[numbers, :3, 3] - position_m, axis=1).argmin()]
        constraints.append(
            Constraint(nearest, number, UncertainPose.exact(invert(poses[nearest])) @ result.pose)
        )
    return constraints if len(constraints) >= min(len(loose), 2) else []
