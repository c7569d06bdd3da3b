import numpy as np
import pytest
from support import UTM, in_layout

from pcreg_ros.io.files import read_file, write_file
from pcreg_ros.io.point_cloud import PointCloud

POINTS = np.random.default_rng(0).normal(size=(200, 3)).round(4)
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


def rows(template, decimal="."):
    return "".join(
        template.format(*(f"{v:.4f}".replace(".", decimal) for v in p), i=i) + "\n"
        for i, p in enumerate(POINTS)
    )


TEXTS = {
    "blanks": rows("  {0}   {1} {2} "),
    "commas": rows("{0}, {1}, {2}"),
    "tabs": "X\tY\tZ\n" + rows("{0}\t{1}\t{2}"),
    "semicolons and decimal commas": "x;y;z\n" + rows("{0};{1};{2}", ","),
    "blanks and decimal commas": rows("{0} {1} {2}", ","),
    "quoted decimal commas": '"x","y","z"\n' + rows('"{0}","{1}","{2}"', ","),
    "cloudcompare": "//X,Y,Z,R,G,B\n200\n" + rows("{0},{1},{2},10,20,30"),
    "column order": "Id,Z,Intensity,y,X\n" + rows("{i},{2},7,{1},{0}"),
    "title": "Scan 3 of hall 2 on 5 May 2026\n\nx (m) y (m) z (m)\n" + rows("{0} {1} {2}"),
    "title of cells": "Site survey;;\n;;\nEasting;Northing;Elevation\n" + rows("{0};{1};{2}") + ";;\n",
    "pandas": ",x,y,z\n" + rows("{i},{0},{1},{2}"),
    "labels": "name,x,y,z,note\n" + rows("p{i},{0},{1},{2},"),
    "trailing delimiter": rows("{0};{1};{2};"),
    "comments": "# 1 2 3\n" + rows("{0} {1} {2}") + "# end\n",
    "windows": "\ufeffx,y,z\r\n" + rows("{0},{1},{2}\r"),
}


@pytest.mark.parametrize("form", TEXTS)
def test_text_as_people_save_it_gives_the_same_points(tmp_path, form):
    (tmp_path / "A.CSV").write_bytes(TEXTS[form].encode())
    assert np.array_equal(read_file(tmp_path / "A.CSV").xyz, POINTS)


@pytest.mark.parametrize("label", ["wall", '"wall, north"'])
def test_a_column_that_starts_empty_is_kept_beside_labels(tmp_path, label):
    (tmp_path / "a.csv").write_text(f'name,x,y,z,intensity\n{label},"1",2,3,\n{label},4,5,6,7\n,,,,\n')
    cloud = read_file(tmp_path / "a.csv")
    assert cloud.xyz.tolist() == [[1, 2, 3], [4, 5, 6]]
    assert np.array_equal(cloud.records["intensity"], [np.nan, 7], equal_nan=True)


def test_a_unit_in_the_header_is_converted(tmp_path):
    (tmp_path / "a.txt").write_text("X [mm];Y [mm];Z [mm]\n" + rows("{0};{1};{2}"))
    assert np.allclose(read_file(tmp_path / "a.txt").xyz, POINTS / 1000)


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.csv", rows("{0},{1},{2}", ","), "ambiguous: its commas"),
        ("a.csv", "x,y,z\n" + rows("{0},{1},{2}", ","), "ambiguous: its header has 3 columns"),
        ("a.csv", rows("{i},{0},{1},{2}"), "counts the rows"),
        ("a.csv", "a,b,c,d\n" + rows("{0},{1},{2},1"), "no column"),
        ("a.csv", "lat,lon,alt\n" + rows("{0},{1},{2}"), "in metres"),
        ("a.csv", "x,y,i\n" + rows("{0},{1},{2}"), "x, y and z once each"),
        ("a.csv", "x;y;z\n1;2;3\n1.234,5;2;3\n", "line 3: '1.234,5'"),
        ("a.csv", "x;y;z\n1.234,5;2;3\n1;2;3\n", "line 2: '1.234,5'"),
        ("a.xyz", "1 2 3\n4 5 6\n7 8", "line 3 has 2 columns"),
        ("a.pts", "300\n" + rows("{0} {1} {2}"), "truncated"),
        ("a.xyz", "hello\n", "three numbers"),
        ("a.xyz", "1 2 3\n".encode("utf-16"), "save it as UTF-8"),
        ("a.pcd", "", "empty"),
        ("a.pcd", "FIELDS x y z\nDATA ascii\n", "header is incomplete"),
        ("a.pcd", "FIELDS x y z\nTYPE F F F\nSIZE 4 4 4\nPOINTS 99999999999\nDATA binary\n", "limit"),
        ("a.e57", "1", r"unknown format; the formats are \.pcd"),
        ("a.bin", "123", "multiple of 16"),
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
    folder, points = tmp_path / "pointcloud_map.pcd", np.random.default_rng(0).normal(size=(30, 3))
    for number, tile in enumerate((points[:10], points[10:], points[:0])):
        write_file(PointCloud.from_xyz(tile), folder / f"tile_{number}.pcd")
    (folder / "metadata.csv").write_text("tile_0.pcd,0,0")
    assert np.array_equal(read_file(folder).xyz, points)
    (folder / "tile_1.pcd").write_bytes((folder / "tile_1.pcd").read_bytes()[:-9])
    with pytest.raises(ValueError, match=r"tile_1\.pcd"):
        read_file(folder)
