import ast
import re

import pytest
from support import ROOT

from pcreg_ros.registration.codes import Code
from pcreg_ros.stream.notices import StreamCode

PAGE = (ROOT / "docs/troubleshooting.md").read_text()
MODULES = [ast.parse(path.read_text()) for path in ROOT.glob("pcreg_ros/**/*.py")]
NODES = [node for module in MODULES for node in ast.walk(module)]
QUOTED = [
    phrase
    for row in PAGE.split("## No output")[1].splitlines()
    if row.startswith("|")
    for phrase in re.findall("`(.*?)`", row.split("|")[1])
]


def calls_of(*methods):
    return [
        ast.unparse(node)
        for node in NODES
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr in methods
    ]


@pytest.mark.parametrize("code", sorted(set(Code) - {Code.ALIGNED}))
def test_each_rejection_has_a_row(code):
    assert f"\n| `{code}` |" in PAGE


def test_each_code_of_a_stream_is_explained_unless_it_only_informs():
    states = (ROOT / "docs/node.md").read_text()
    warned = set(re.findall(r"StreamCode\.(\w+)", " ".join(calls_of("warning", "error"))))
    assert len(warned) >= 10
    assert not [name for name in warned if f"| `{StreamCode[name]}` |" not in PAGE]
    only_informing = {StreamCode.READY, StreamCode.QOS_CHANGED, StreamCode.SAVING}
    assert not [code for code in set(StreamCode) - only_informing if f"| `{code}` |" not in PAGE + states]


def test_each_warning_without_a_code_is_quoted():
    plain = [call for call in calls_of("warning", "warn") if re.search(r"warn(ing)?\(f?['\"]", call)]
    assert plain
    assert not [call for call in plain if not any(phrase in call for phrase in QUOTED)]


def test_the_program_says_each_phrase_that_the_page_quotes():
    texts = [node.value for node in NODES if isinstance(node, ast.Constant) and isinstance(node.value, str)]
    assert len(QUOTED) > 20
    assert not [phrase for phrase in QUOTED if not any(phrase in text for text in texts)]
