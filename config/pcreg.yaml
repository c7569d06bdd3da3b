# Every parameter at its default. Copy this, change what you need, and pass it as config:=FILE.
/**:
  ros__parameters:
    # register searches every pair, track follows the last pose, calibrate fuses one extrinsic. One of:
    # register, track, calibrate.
    mode: "register"
    # auto pairs by stamp, or by arrival when the clocks differ. One of: auto, stamp, arrival.
    pairing: "auto"
    # The longest time between the two clouds of a pair.
    max_pair_gap_s: 0.1
    # Take the motion out of clouds with point times. Turn it off if they come deskewed.
    deskew: true
    # Keep the last target for every source, as a latched target is kept.
    fixed_target: false
    # A file or a folder of tiles as a fixed target, in frame map unless target_frame is set.
    target_file: ""
    # A wider source is taken to be in the wrong unit, and is rejected.
    max_radius_m: 500.0
    # Use this in place of the source's frame_id.
    source_frame: ""
    # Use this in place of the target's frame_id.
    target_frame: ""
    # The frame whose pose a message on initialpose gives.
    base_frame: "base_link"
    # A rough pose of base_frame in the fixed target: x, y and yaw, or x, y, z, roll, pitch and yaw.
    # initial_pose: [10.0, 2.0, 0.5]
    # How far ahead map -> odom is dated. 0 gives it once, at the scan's stamp.
    transform_tolerance_s: 0.5
    # Publish the result on /tf, or on /tf_static when calibrating.
    publish_tf: true
    # Make the source's frame the parent and the target's the child.
    invert_tf: false
    # How long the first transforms wait for the rest of the tf tree.
    tf_discovery_s: 1.0
    # Where a calibration is written. Empty makes a new file in ~/.ros.
    calibration_file: ""
    # The fewest sweeps of a stop that make a calibration.
    calibration_pairs: 5
    # The child link of the sensor's mounting joint. Empty finds it in the tree.
    mount_frame: ""
    # Of the source subscription. auto matches the publisher. One of: auto, reliable, best_effort.
    source_reliability: "auto"
    # Of the source subscription. auto matches the publisher. One of: auto, volatile, transient_local.
    source_durability: "auto"
    # Of the target subscription. auto matches the publisher. One of: auto, reliable, best_effort.
    target_reliability: "auto"
    # Of the target subscription. auto matches the publisher. One of: auto, volatile, transient_local.
    target_durability: "auto"
    # A shipped model's name, or the path of a weights file.
    model: "prnet"
    # Where the network runs. One of: auto, cpu, cuda.
    device: "auto"
    # With 2, the two clouds are prepared side by side.
    threads: 2
    # Finish with ICP, where that fits better than the network's pose.
    polish: true
    # The ICP variant. One of: gicp, point_to_plane.
    polish_method: "gicp"
    # How many times the network may run while in doubt.
    attempts: 6
    # Reject a pose whose confidence is lower.
    min_confidence: 0.6
    # Drop source points nearer than this to their frame's origin, such as the robot's own body.
    source_min_range_m: 0.0
    # Drop source points farther than this from their frame's origin. 0 keeps all.
    source_max_range_m: 0.0
    # Keep only source points in this box, in their own frame: x, y, z minima, then maxima.
    # source_box_m: [-50.0, -50.0, -2.0, 50.0, 50.0, 10.0]
    # The length of one unit of the source cloud: 0.001 for millimetres. Poses are in metres.
    source_unit_m: 1.0
    # Drop target points nearer than this to their frame's origin, such as the robot's own body.
    target_min_range_m: 0.0
    # Drop target points farther than this from their frame's origin. 0 keeps all.
    target_max_range_m: 0.0
    # Keep only target points in this box, in their own frame: x, y, z minima, then maxima.
    # target_box_m: [-50.0, -50.0, -2.0, 50.0, 50.0, 10.0]
    # The length of one unit of the target cloud: 0.001 for millimetres. Poses are in metres.
    target_unit_m: 1.0
