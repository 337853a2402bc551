"""The lines that `history show` prints to quarantine a flaky test."""

import json
import sys

import pytest

from proctor._history.ids import likely_id

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib


def pasted(shown):
    return shown[shown.index("[[override]]") :].rpartition("\n\n")[0]


@pytest.mark.parametrize(
    "parameter", ["plain", "a\"b\\c'", "\n\t\x7f\x1b[31m\u202e", "é😀 *#", "x" * 2000], ids=range(5)
)
def test_the_lines_are_valid_toml_whatever_the_id_holds(history, parameter):
    test_id = f"test_a.py::test_b[{parameter}]"
    test = {"id": test_id, "verdict": "passed", "flaky": True, "attempts": [{"verdict": "failed"}]}
    summary = {"schema": "proctor.run/1", "exit_code": 0, "counts": {}, "tests": [test]}
    history.project.write({"s.json": json.dumps(summary)})
    history.add("s.json")
    assert tomllib.loads(pasted(history.shown("test_b"))) == {
        "override": [{"match": test_id, "quarantine": "flaky: 1 of 1 runs were bad"}]
    }


def test_only_flaky_tests_get_lines(history):
    history.add(history.junit(test_b="retry", test_c="fail", test_d="pass"))
    assert [each["match"] for each in tomllib.loads(pasted(history.shown()))["override"]] == ["test_a.py::test_b"]
    assert "[[override]]" not in history.shown("test_c")


def test_a_junit_name_becomes_a_node_id():
    assert likely_id("tests.test_a.TestB.TestC::test_d[1.5::x]") == "tests/test_a.py::TestB::TestC::test_d[1.5::x]"
