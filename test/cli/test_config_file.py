import pytest

from pcreg_ros.cli.config_file import read_config
from pcreg_ros.options import numbers
from pcreg_ros.stream.parameter_file import merge, read_sections, write_sections


def section(node, values):
    return f"{node}: {{ros__parameters: {{{values}}}}}\n"


LEFT_AND_RIGHT = section("/left/pcreg", "attempts: 2") + section("/right/pcreg", "polish: false")
NESTED = "robot:\n  left:\n    " + section("pcreg", "attempts: 2")


@pytest.fixture
def read(tmp_path):
    def read_text(text, node=None):
        (tmp_path / "p.yaml").write_text(text)
        return read_config(tmp_path / "p.yaml", node)

    return read_text


@pytest.mark.parametrize(
    ("text", "node", "wanted"),
    [
        (LEFT_AND_RIGHT, "/left/pcreg", {"attempts": 2}),
        (LEFT_AND_RIGHT, "right/pcreg", {"polish": False}),
        (NESTED, None, {"attempts": 2}),
        (section("/**", "threads: 1") + section("align", "attempts: 2"), None, {"threads": 1, "attempts": 2}),
        (section("slam", "mode: mapping") + section("pcreg", "attempts: 2"), None, {"attempts": 2}),
        (section("/**", "attempts: 2, wheel_radius: 0.1, qos: {depth: 1}"), None, {"attempts": 2}),
        (section("/**/pcreg", "threads: 1") + NESTED, None, {"threads": 1, "attempts": 2}),
        (section("pcreg", "polish: n, source_unit_m: 1e-3"), None, {"polish": False, "source_unit_m": 1e-3}),
        (
            section("pcreg", "initial_pose: null, target_box_m: []"),
            None,
            {"initial_pose": (), "target_box_m": ()},
        ),
        (
            "source_frame: 007\ninitial_pose: [1, 2.5, 3e0]",
            None,
            {"source_frame": "007", "initial_pose": (1, 2.5, 3)},
        ),
    ],
)
def test_the_settings_are_those_that_the_node_would_get(read, text, node, wanted):
    assert read(text, node) == wanted


@pytest.mark.parametrize(
    ("text", "node", "words"),
    [
        (LEFT_AND_RIGHT, None, r"several nodes \(/left/pcreg, /right/pcreg\); choose one with --node"),
        (LEFT_AND_RIGHT, "pcreg", "none of its sections .* is for /pcreg"),
        (section("pcreg", "atempts: 2"), None, "did you mean 'attempts'"),
        ("pcreg:\n  ros_parameters:\n    attempts: 2", None, "line 3: attempts is not under"),
        ("- attempts", None, "line 1 is not a mapping"),
    ],
)
def test_an_unclear_file_is_refused_with_the_cause(read, text, node, words):
    with pytest.raises(ValueError, match=words):
        read(text, node)


def test_a_misspelt_name_in_a_shared_section_is_pointed_out(read, capsys):
    assert read(section("/**", "atempts: 2")) == {}
    assert "ignored 'atempts' (did you mean 'attempts'?)" in capsys.readouterr().err


@pytest.mark.parametrize("node", ["/pcreg", "/left/pcreg", "/left/align", "/a/b/pcreg"])
def test_sections_are_chosen_and_ranked_as_rcl_does(tmp_path, node):
    rclpy = pytest.importorskip("rclpy", reason="ROS 2 is not installed")
    patterns = ["pcreg", "/**", "/*", "/*/pcreg", "/left/*", "/left/**", "left/align", "/**/pcreg", "/**"]
    text = "".join(section(name, f"last: {n}, own_{n}: 1e-3, text: 'y'") for n, name in enumerate(patterns))
    (tmp_path / "p.yaml").write_text(text + "a:\n  b:\n    " + section("pcreg", "nested: {flag: off}"))
    sections = read_sections(tmp_path / "p.yaml")
    write_sections(sections, tmp_path / "copy.yaml")
    namespace, _, name = node.rpartition("/")
    for file in ("p.yaml", "copy.yaml"):
        context = rclpy.Context()
        rclpy.init(args=["--ros-args", "--params-file", str(tmp_path / file)], context=context)
        real = rclpy.create_node(
            name, namespace=namespace, context=context, automatically_declare_parameters_from_overrides=True
        )
        theirs = {key: parameter.value for key, parameter in real.get_parameters_by_prefix("").items()}
        real.destroy_node()
        context.shutdown()
        for builtin in ("use_sim_time", "start_type_description_service"):
            theirs.pop(builtin, None)
        assert merge(section for section in sections if section.matches(node)) == theirs


def test_decimal_commas_are_not_taken_for_separators():
    assert numbers("1,2,3, 4,5,6", "x") == numbers("[1, 2, 3]; 4 5 6", "x") == [1, 2, 3, 4, 5, 6]
    with pytest.raises(ValueError, match="'1,5', which may be one number or two"):
        numbers("1,5 2,0 -0,3", "x")


def test_quoted_cells_are_read_and_an_empty_one_is_not_skipped():
    assert numbers('"1.5","2"\n"3","4"\n,\n', "x") == [1.5, 2, 3, 4]
    with pytest.raises(ValueError, match="lacks a number in '2,,0'"):
        numbers("1,2,,0,0,0,1", "x")
