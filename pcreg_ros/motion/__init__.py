"""Sensors that move: point times, deskewing, odometry, the pose graph and map making."""
