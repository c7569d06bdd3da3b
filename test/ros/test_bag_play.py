import pytest
from bag_forms import write_bag
from support import POSE_A, tf_message

from pcreg_ros.io.bags.writer import build
from pcreg_ros.ros.bag_play import play_command

TF = ("/tf", 1, tf_message("a", "b", POSE_A))


def test_the_player_reads_little_ahead_and_makes_a_clock_only_if_the_bag_has_none(tmp_path):
    clock = ("/clock", 1, build.make("rosgraph_msgs/Clock", clock=build.time(1)))
    plain = play_command(write_bag(tmp_path / "plain", [TF]), loop=False)
    simulated = play_command(write_bag(tmp_path / "simulated", [TF, clock]), loop=True)
    assert plain[4:] == ["--delay", "1", "--read-ahead-queue-size", "50", "--clock", "100"]
    assert simulated[4:] == ["--delay", "1", "--read-ahead-queue-size", "50", "--loop"]


def test_a_folder_without_metadata_is_refused_with_the_remedy(tmp_path):
    with pytest.raises(ValueError, match="ros2 bag reindex"):
        play_command(tmp_path, loop=False)
