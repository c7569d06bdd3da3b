import struct

import numpy as np
import pytest
from support import UTM, in_layout, rig_pair

from pcreg_ros.io.files import read_file, write_file
from pcreg_ros.io.point_cloud import PointCloud

POINTS = np.random.default_rng(0).normal(size=(200, 3)).round(4)
COLOURS = np.random.default_rng(0).integers(0, 256, (200, 3))
OPEN3D_FORMS = [
    ("a.pcd", {"write_ascii": True}),
    ("b.pcd", {}),
    ("c.PCD", {"compressed": True}),
    ("a.ply", {"write_ascii": True}),
    ("b.ply", {}),
]


def open3d_file(path, points, options):
    o3d = pytest.importorskip("open3d")
    cloud = o3d.t.geometry.PointCloud(points)
    cloud.point.ring = np.arange(len(points), dtype=np.uint16)[:, None]
    assert o3d.t.io.write_point_cloud(str(path), cloud, **options)
    return path


@pytest.mark.parametrize("precision", [np.float32, np.float64])
@pytest.mark.parametrize(("name", "options"), OPEN3D_FORMS)
def test_open3ds_files_are_read_whole_or_not_at_all(tmp_path, name, options, precision):
    path = open3d_file(tmp_path / name, POINTS.astype(precision), options)
    cloud, whole = read_file(path), path.read_bytes()
    assert np.allclose(cloud.xyz, POINTS, atol=1e-6)
    assert np.array_equal(cloud.records["ring"], np.arange(200))
    for length in (30, len(whole) // 2, whole.rindex(b"\n", 0, -20) + 1):
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match=rf"{name}: .*truncated"):
            read_file(path)


@pytest.mark.parametrize(("name", "options"), OPEN3D_FORMS)
def test_lines_that_end_in_a_lone_cr_are_named_as_the_cause(tmp_path, name, options):
    path = open3d_file(tmp_path / name, POINTS, options)
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r"))
    with pytest.raises(ValueError, match=rf"{name}: its lines end in a lone carriage return"):
        read_file(path)


@pytest.mark.parametrize("name", ["a.pcd", "a.ply"])
def test_lines_may_end_in_crlf(tmp_path, name):
    path = open3d_file(tmp_path / name, POINTS, {"write_ascii": True})
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert np.allclose(read_file(path).xyz, POINTS)


@pytest.mark.parametrize("suffix", [".pcd", ".ply", ".npy", ".csv", ".xyz"])
def test_written_files_keep_map_coordinates_and_other_fields(tmp_path, suffix):
    columns = {**dict(zip("xyz", (POINTS + UTM).T, strict=True)), "ring": np.arange(200, dtype=np.uint16)}
    write_file(PointCloud.from_columns(columns), tmp_path / f"a{suffix}")
    cloud = read_file(tmp_path / f"a{suffix}")
    assert np.array_equal(cloud.xyz, POINTS + UTM)
    assert np.array_equal(cloud.records[cloud.names[3]], columns["ring"])
    assert len(list(tmp_path.iterdir())) == 1


@pytest.mark.parametrize("name", ["a.pcd", "a.ply"])
def test_open3d_reads_our_files(tmp_path, name):
    o3d = pytest.importorskip("open3d")
    write_file(in_layout(POINTS, "ouster", 8), tmp_path / name)
    assert np.allclose(o3d.io.read_point_cloud(str(tmp_path / name)).points, POINTS, atol=1e-6)


@pytest.mark.parametrize("name", ["a.pcd", "a.ply"])
def test_open3d_reads_points_colours_and_normals_that_came_from_text(tmp_path, name):
    o3d = pytest.importorskip("open3d")
    rows = np.column_stack([100 * POINTS, COLOURS, POINTS, 1.7e9 + np.arange(200) / 1e4])
    np.savetxt(tmp_path / "a.txt", rows, header="X Y Z R G B Nx Ny Nz time")
    write_file(read_file(tmp_path / "a.txt"), tmp_path / name)
    theirs = o3d.io.read_point_cloud(str(tmp_path / name))
    assert np.allclose(theirs.points, 100 * POINTS, rtol=1e-7)
    assert np.allclose(theirs.colors, COLOURS / 255)
    assert np.allclose(theirs.normals, POINTS)
    assert np.array_equal(read_file(tmp_path / name).records["time"], rows[:, -1])


@pytest.mark.parametrize("written", ["out.pcd", "out.ply"])
@pytest.mark.parametrize(("name", "options"), OPEN3D_FORMS)
def test_colour_survives_between_pcd_and_ply(tmp_path, name, options, written):
    o3d = pytest.importorskip("open3d")
    cloud = o3d.geometry.PointCloud(o3d.utility.Vector3dVector(POINTS))
    cloud.colors = o3d.utility.Vector3dVector(COLOURS / 255)
    assert o3d.io.write_point_cloud(str(tmp_path / name), cloud, **options)
    write_file(read_file(tmp_path / name).moved(np.eye(4)), tmp_path / written)
    theirs = o3d.io.read_point_cloud(str(tmp_path / written))
    assert np.allclose(theirs.points, POINTS, atol=1e-6)
    assert np.allclose(theirs.colors, COLOURS / 255)


def test_alpha_survives_from_pcd_to_ply_and_back(tmp_path):
    rgba = np.arange(200, dtype=np.uint32) + 0xFF90_2000
    write_file(
        PointCloud.from_columns({**dict(zip("xyz", POINTS.T, strict=True)), "rgba": rgba}), tmp_path / "a.ply"
    )
    cloud = read_file(tmp_path / "a.ply")
    assert cloud.records[["red", "green", "blue", "alpha"]][3].tolist() == (0x90, 0x20, 3, 0xFF)
    write_file(cloud, tmp_path / "a.pcd")
    assert np.array_equal(read_file(tmp_path / "a.pcd").records["rgba"], rgba)


@pytest.mark.parametrize("encoding", ["ascii", "binary"])
def test_pcd_fields_of_count_0_take_no_room_and_padding_is_dropped(tmp_path, encoding):
    header = "FIELDS x _ y _ z\nSIZE 4 1 4 4 4\nTYPE F U F F F\nCOUNT 1 0 1 1 1\nPOINTS 2\n"
    data = (
        b"1 2 0 3\n4 5 0 6\n" if encoding == "ascii" else np.array([1, 2, 0, 3, 4, 5, 0, 6], "<f4").tobytes()
    )
    (tmp_path / "a.pcd").write_bytes(f"{header}DATA {encoding}\n".encode() + data)
    cloud = read_file(tmp_path / "a.pcd")
    assert cloud.names == ("x", "y", "z")
    assert cloud.moved(np.eye(4)).xyz.tolist() == [[1, 2, 3], [4, 5, 6]]


@pytest.mark.parametrize(
    ("encoding", "data"),
    [
        ("ascii", b"9\n1 2 7 8 2 3\n4 0 5 6\n"),
        ("binary_little_endian", struct.pack("<f fHiiff fHff", 9, 1, 2, 7, 8, 2, 3, 4, 0, 5, 6)),
        ("binary_big_endian", struct.pack(">f fHiiff fHff", 9, 1, 2, 7, 8, 2, 3, 4, 0, 5, 6)),
    ],
)
def test_ply_vertices_may_have_lists_and_follow_another_element(tmp_path, encoding, data):
    header = (
        f"ply\nformat {encoding} 1.0\nelement camera 1\nproperty float focal\nelement vertex 2\n"
        "property float x\nproperty list ushort int views\nproperty float y\nproperty float z\nend_header\n"
    )
    (tmp_path / "a.ply").write_bytes(header.encode() + data)
    assert read_file(tmp_path / "a.ply").xyz.tolist() == [[1, 2, 3], [4, 5, 6]]
    (tmp_path / "a.ply").write_bytes(header.encode() + data[:-3])
    with pytest.raises(ValueError, match="truncated"):
        read_file(tmp_path / "a.ply")


def sweep_rows(shuffled):
    """x, y, z, intensity, ring and three more. The count lets a file's size fit every length of row."""
    points = rig_pair("lidar", 0).source[:6000]
    rng = np.random.default_rng(0)
    rows = np.column_stack([points, rng.random(6000), np.arange(6000) % 32, rng.random((6000, 3))])
    return (rng.permutation(rows) if shuffled else rows).astype(np.float32)


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize(("name", "width"), [("kitti.bin", 4), ("nuscenes.pcd.bin", 5), ("lyft.bin", 5)])
def test_the_bin_files_of_datasets_are_told_apart(tmp_path, name, width, shuffled):
    rows = sweep_rows(shuffled)[:, :width]
    rows.tofile(tmp_path / name)
    assert np.array_equal(read_file(tmp_path / name).records.tolist(), rows)


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize(
    ("width", "kind", "words"),
    [
        (3, "f4", "3 numbers"),
        (6, "f4", "6 numbers"),
        (8, "f4", "8 numbers"),
        (3, "f8", "float64"),
        (4, "f8", "float64"),
    ],
)
def test_any_other_bin_file_is_refused(tmp_path, width, kind, words, shuffled):
    sweep_rows(shuffled)[:, :width].astype(kind).tofile(tmp_path / "a.bin")
    with pytest.raises(ValueError, match=f"seems to hold {words}"):
        read_file(tmp_path / "a.bin")


@pytest.mark.parametrize("width", [4, 5])
def test_a_bin_file_in_velodynes_firing_order_is_read(tmp_path, width):
    azimuth, ring = (
        np.repeat(np.linspace(0, 6.28, 900), 16),
        np.tile(np.arange(16).reshape(2, 8).T.ravel(), 900),
    )
    slope = np.tan(np.radians(2 * ring - 15))
    reach = np.where(slope < 0, np.minimum(-0.5 / slope, 30), 30)
    rows = np.column_stack([reach * np.cos(azimuth), reach * np.sin(azimuth), reach * slope, reach, ring])
    rows[:, :width].astype("f4").tofile(tmp_path / "a.bin")
    assert np.allclose(read_file(tmp_path / "a.bin").xyz, rows[:, :3])


def test_a_bin_file_whose_columns_are_all_alike_is_ambiguous(tmp_path):
    np.random.default_rng(0).random((6000, 3), np.float32).tofile(tmp_path / "a.bin")
    with pytest.raises(ValueError, match="ambiguous"):
        read_file(tmp_path / "a.bin")


def test_kitti_and_wide_npy_files_are_read(tmp_path):
    wide = np.column_stack([POINTS, np.ones(200)]).astype(np.float32)
    wide.tofile(tmp_path / "a.bin")
    np.save(tmp_path / "a.npy", wide)
    assert all(np.array_equal(read_file(tmp_path / name).xyz, wide[:, :3]) for name in ("a.bin", "a.npy"))


@pytest.mark.parametrize("name", ["a.off", "a.stl", "a.obj", "a.ply", "B.STL"])
def test_meshes_are_sampled_over_their_faces(tmp_path, name):
    o3d = pytest.importorskip("open3d")
    path = tmp_path / name
    o3d.io.write_triangle_mesh(
        str(path), o3d.geometry.TriangleMesh.create_box(1, 2, 3).compute_triangle_normals()
    )
    points = read_file(path).xyz
    assert np.allclose(points.mean(0), (0.5, 1, 1.5), atol=0.02)
    assert np.minimum(points, (1, 2, 3) - points).min(1).max() < 1e-6
    if name != "a.obj":  # OBJ declares no counts
        path.write_bytes(path.read_bytes()[:-30])
        with pytest.raises(ValueError, match="truncated"):
            read_file(path)


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.pcd", "", "empty"),
        ("a.pcd", "FIELDS x y z\nDATA ascii\n", "header is incomplete"),
        ("a.pcd", "FIELDS x y z\nTYPE F F F\nSIZE 4 4 4\nPOINTS 99999999999\nDATA binary\n", "limit"),
        ("a.pcd", "FIELDS x y z\nTYPE F F ,\nSIZE 4 4 4\nPOINTS 1\nDATA ascii\n", "header is .* wrong"),
        (
            "a.ply",
            "ply\nformat ascii 1.0\nelement vertex 1\nproperty , x\nend_header\n",
            "header is .* wrong",
        ),
        ("a.e57", "1", r"unknown format; the formats are \.pcd"),
        ("a.bin", "123", "truncated"),
        ("a.npy", "123", "not an .npy"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_bad_file_is_refused_with_its_name_and_the_cause(tmp_path, name, content, words):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(ValueError, match=f"{name}: .*{words}"):
        read_file(tmp_path / name)


def test_pickled_and_transposed_arrays_are_refused(tmp_path):
    for array in (np.array([{}], object), POINTS.T):
        np.save(tmp_path / "a.npy", array)
        with pytest.raises(ValueError, match=r"plain numbers|not rows of x, y, z"):
            read_file(tmp_path / "a.npy")


@pytest.mark.parametrize("suffix", [".las", ".laz"])
def test_las_keeps_its_millimetres_at_map_coordinates_and_a_cut_file_is_refused(tmp_path, suffix):
    import laspy

    points, path = (
        np.random.default_rng(0).uniform(0, 50, (5000, 3)) + np.array([5e5, 54e5, 300]),
        tmp_path / f"map{suffix}",
    )
    header = laspy.LasHeader(point_format=6)
    header.offsets, header.scales = points.min(0), np.full(3, 1e-3)
    survey = laspy.LasData(header)
    survey.x, survey.y, survey.z = points.T
    survey.write(path)
    assert np.abs(read_file(path).xyz - points).max() < 1e-3
    for size in (path.stat().st_size // 2, path.stat().st_size - 30 * 100, 100):
        (tmp_path / f"cut{suffix}").write_bytes(path.read_bytes()[:size])
        with pytest.raises(ValueError, match=r"cut\.la"):
            read_file(tmp_path / f"cut{suffix}")


def test_a_folder_of_tiles_is_one_cloud_and_a_broken_tile_is_named(tmp_path):
    folder, points = (
        tmp_path / "pointcloud_map.pcd",
        np.random.default_rng(0).normal(size=(30, 3)).astype("f4"),
    )
    for number, tile in enumerate((points[:10], points[10:], points[:0])):
        write_file(PointCloud.from_xyz(tile), folder / f"tile_{number}.pcd")
    (folder / "metadata.csv").write_text("tile_0.pcd,0,0")
    assert np.array_equal(read_file(folder).xyz, points)
    (folder / "tile_1.pcd").write_bytes((folder / "tile_1.pcd").read_bytes()[:-9])
    with pytest.raises(ValueError, match=r"tile_1\.pcd"):
        read_file(folder)
