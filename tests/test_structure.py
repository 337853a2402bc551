"""What docs/architecture.md says of the source, beyond the layers that `lint-imports` holds."""

import re

from support import REPOSITORY

SOURCE = REPOSITORY / "src" / "proctor"


def files_with(pattern):
    texts = {path.relative_to(SOURCE).as_posix(): path.read_text(encoding="utf-8") for path in SOURCE.rglob("*.py")}
    return {name for name, text in texts.items() if re.search(pattern, text, re.MULTILINE)}


def outside_os(names):
    return {name for name in names if not name.startswith("_os/")}


def test_one_file_imports_the_private_parts_of_pytest():
    assert files_with(r"^\s*(from|import) _pytest\b") == {"_agent/pytest_runner/internals.py"}


def test_only_the_os_package_signals_a_process():
    senders = files_with(r"\b(os|Real)\.(kill|killpg)\(|pidfd_send_signal")
    assert "_os/linux/processes.py" in senders
    assert not outside_os(senders)


def test_only_the_os_package_asks_which_system_it_is_on():
    askers = files_with(r"(sys\.platform|os\.name) *(==|!=|in |\.startswith)")
    assert askers
    assert not outside_os(askers)


def test_the_architecture_names_only_files_that_exist():
    text = (REPOSITORY / "docs" / "architecture.md").read_text(encoding="utf-8")
    named = set(re.findall(r"`(_[\w/]+\.py)`", text))
    assert len(named) > 20
    assert not {name for name in named if not (SOURCE / name).exists()}
