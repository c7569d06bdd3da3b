import os
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT

from pcreg_ros.io.safe_outputs import check_outputs, places_for

FILL_A_DISK = """
import sys
from pathlib import Path
import numpy as np
from pcreg_ros.io.files import write_file
from pcreg_ros.io.point_cloud import PointCloud
from pcreg_ros.io.safe_outputs import check_outputs

def attempt(job):
    try:
        job()
    except OSError as error:
        print(error)

disk = Path(sys.argv[1])
for name in ("map.pcd", "map.npy"):
    (disk / name).write_text("old")
    attempt(lambda: write_file(PointCloud.from_xyz(np.ones((10**6, 3), "f4")), disk / name))
print(*sorted(file.name + ":" + file.read_text() for file in disk.iterdir()))
try:
    (disk / "filler").write_bytes(bytes(2**23))
except OSError:
    attempt(lambda: check_outputs([disk / "new" / "rig.yaml"], []))
"""


def test_a_full_disk_is_named_before_and_during_the_work_and_costs_no_file(tmp_path):
    small_disk = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=4m disk "$0" && exec "$@"', tmp_path]
    if subprocess.run([*small_disk, "true"], check=False).returncode:
        pytest.skip("this system allows no private mounts")
    command = [*small_disk, sys.executable, "-c", FILL_A_DISK, tmp_path]
    assert subprocess.check_output(command, cwd=ROOT, text=True).splitlines() == [
        f"{tmp_path}/map.pcd cannot be written: the disk is full",
        f"{tmp_path}/map.npy cannot be written: the disk is full",
        "map.npy:old map.pcd:old",
        f"{tmp_path}/new/rig.yaml cannot be written: the disk is full",
    ]


@pytest.mark.parametrize(
    "output", ["tiles/a.pcd", "link.pcd", "hard.pcd", "bag/metadata.yaml", "tiles", "pipe"]
)
def test_no_name_for_an_input_and_no_bag_folder_or_device_is_an_output(tmp_path, monkeypatch, output):
    monkeypatch.chdir(tmp_path)
    for file in map(Path, ("tiles/a.pcd", "bag/metadata.yaml")):
        file.parent.mkdir()
        file.write_text("data")
    os.mkfifo("pipe")
    Path("link.pcd").symlink_to("tiles/a.pcd")
    Path("hard.pcd").hardlink_to("tiles/a.pcd")
    with pytest.raises(ValueError, match="never overwritten"):
        check_outputs([Path(output)], [Path("tiles")])


def test_checking_leaves_nothing_behind(tmp_path):
    check_outputs([tmp_path / "new" / "map.pcd"], [])
    assert not list(tmp_path.iterdir())


def test_the_files_of_a_partial_result_stay_together_and_replace_nothing(tmp_path):
    paths = [tmp_path / "map.pcd", tmp_path / "map.tum"]
    assert places_for(paths, whole=False) == paths
    for name in ("map.pcd", "map.partial1.tum"):
        (tmp_path / name).write_text("data")
    assert places_for(paths, whole=True) == paths
    assert [path.name for path in places_for(paths, whole=False)] == ["map.partial2.pcd", "map.partial2.tum"]
