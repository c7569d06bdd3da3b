import numpy as np
import pytest

from pcreg_ros.io.files import read_file

POINTS = np.random.default_rng(0).normal(size=(200, 3)).round(4)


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
    "north first": "North,East,Elev\n" + rows("{1},{0},{2}"),
    "pnezd": "P,N,E,Z,D\n" + rows("{i},{1},{0},{2},7").replace(",7\n", ",oak\n").replace("oak", "7", 150),
    "time first": "time px py pz\n" + rows("{i}.5 {0} {1} {2}"),
    "paraview": '"intensity","Points:0","Points:1","Points:2"\n' + rows("7,{0},{1},{2}"),
    "paraview's spreadsheet": "Point ID,Points_0,Points_1,Points_2,Points_Magnitude\n"
    + rows("{i},{0},{1},{2},1"),
    "veloview": "Points_m_XYZ:0,Points_m_XYZ:1,Points_m_XYZ:2,X,Y,Z\n" + rows("{0},{1},{2},{0},{1},{2}"),
    "ouster": "# frame num: 0\n# TIMESTAMP (ns), ROW, RANGE (mm), "
    "X1 (m), Y1 (m), Z1 (m), X2 (m), Y2 (m), Z2 (m)\n" + rows("17{i},{i},900,{0},{1},{2},0,0,0"),
    "title and no names": "Scan of the north hall\n" + rows("{0} {1} {2}"),
    "comment and no names": "# made by hand\n" + rows("{0} {1} {2} "),
    "commas and tabs": rows("{0},\t{1},\t{2}"),
    "blanks and tabs": rows("{0} {1}\t{2} 7"),
    "blanks before commas": rows("{0} ,{1} ,{2}"),
    "dates": "day,x,y,z\n" + rows("2026-05-04,{0},{1},{2}"),
    "quoted labels": "name x y z\n" + rows('"p {i}" {0} {1} {2}'),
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


@pytest.mark.parametrize(
    ("header", "unit_m"),
    [
        ("Z [mm];Y [mm];X [mm]", 0.001),
        ("z (in);y (in);x (in)", 0.0254),
        ("z (feet) y (feet) x (feet)", 0.3048),
        ("Elevation (US survey feet);Northing (ftUS);Easting (usft)", 1200 / 3937),
        ("z (um);y (µm);x (microns)", 1e-6),
        ("z (millimeters);y (Millimetres);x_mm", 0.001),
        ("z;y;x\ncm;cm;cm", 0.01),
        ("# z y x\n# [mm] [mm] [mm]", 0.001),
        ("z (m);y;x", 1),
    ],
)
def test_units_in_the_header_are_converted(tmp_path, header, unit_m):
    (tmp_path / "a.txt").write_bytes(f"{header}\n{rows('{2};{1};{0}')}".encode())
    assert np.allclose(read_file(tmp_path / "a.txt").xyz / unit_m, POINTS, rtol=1e-9)


def test_leading_rows_with_empty_coordinates_keep_their_places(tmp_path):
    (tmp_path / "a.csv").write_text("x,y,z,ring\n,,,1\n1, ,3,2\n4,5,6,3\n")
    cloud = read_file(tmp_path / "a.csv")
    assert np.array_equal(cloud.xyz, [[np.nan] * 3, [1, np.nan, 3], [4, 5, 6]], equal_nan=True)


def test_a_long_file_is_read_whole(tmp_path):
    (tmp_path / "a.xyz").write_text(rows("{0} {1} {2}") * 200)
    assert np.array_equal(read_file(tmp_path / "a.xyz").xyz, np.tile(POINTS, (200, 1)))


def test_points_sorted_by_x_are_not_taken_for_times(tmp_path):
    points = POINTS[POINTS[:, 0].argsort()]
    np.savetxt(tmp_path / "a.xyz", np.column_stack([points, np.arange(200) % 7]))
    assert np.array_equal(read_file(tmp_path / "a.xyz").xyz, points)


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
        ("a.csv", "x,y,z,Höhe\n1,2,3,4\n".encode("latin-1"), "save it as UTF-8"),
        ("a.csv", "x (px),y (px),z (px)\n1,2,3\n", "'px' of column"),
        ("a.csv", "x (m),y (m),z (m)\nmm,mm,mm\n1,2,3\n", "'m and mm'"),
        ("a.xyz", "# Units: mm\n1 2 3\n", "line 1 speaks of 'mm'"),
        ("a.csv", "Position (feet),,\nx,y,z\n1,2,3\n", "line 1 speaks of 'feet'"),
        ("a.csv", "cm,cm,cm\nx,y,z\n1,2,3\n", "line 1 speaks of 'cm'"),
        ("a.csv", "x,y,z\n" + "1,2,3\n" * 99_999 + "1,b,3", "line 100001: 'b'"),
        ("a.csv", "x,y,z (mm)\n1,2,3\n", "unit to only some"),
        ("a.csv", "x,y,z\nrod,rod,rod\n1,2,3\n", "line 2: 'rod'"),
        ("a.csv", "North,East,Down\n1,2,3\n", "x, y and z once each"),
        ("a.xyz", "Hochwert Rechtswert Hoehe\n1 2 3\n", "no column"),
        ("a.xyz", "# lat lon h\n1 2 3\n", "no column"),
        ("a.xyz", "mm mm mm\n1 2 3\n", "no column"),
        ("a.csv", "x,y,z\n1,oops,3\n4,5,6\n", "line 2: 'oops'"),
        ("a.csv", "x,y,z\n#N/A,2,3\n4,5,6\n", "line 2: '#N/A'"),
        ("a.csv", "x,y,z\n1,2\n4,5,6\n", "line 2 has 2 columns"),
        ("a.csv", "x,y,z\n1,2,3\n\n# c\n4,5,6,7\n", "line 5 has 4 columns"),
        ("a.csv", "1,,3\n4,5,6\n", "line 1"),
        ("a.xyz", "1 oops 3\n4 5 6\n", "line 1"),
        ("a.xyz", "1.5 2.5\n4 5 6\n", "line 1"),
        ("a.csv", 'x,y,z\n"1,234",567,89\n', "'1,234' may have a thousands"),
        ("a.csv", "x;y;z\n1,5;2;3\n1.234;2;3\n", "line 3: '1.234'"),
        ("a.xyz", rows("{i}7 {0} {1} {2}"), "an id or a time"),
        ("a.xyz", rows("1.{i:03} {0} {1} {2}"), "an id or a time"),
        ("a.xyz", rows("1700000000.{i} {0} {1} {2}"), "an id or a time"),
        ("a.xyz", rows("0.0{i} {0} {1} {2}"), "an id or a time"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_text_that_is_not_wholly_understood_is_refused_with_the_cause(tmp_path, name, content, words):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(ValueError, match=f"{name}: .*{words}"):
        read_file(tmp_path / name)
