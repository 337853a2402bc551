import os

import pytest

from proctor._plan.wipe import refusal


@pytest.mark.parametrize("path", ["/", "//", "/.", "/usr/.."])
def test_the_root_is_refused(path):
    assert refusal(path, {}) == "it is the root directory"  # this function only looks


@pytest.fixture
def home(project):
    """A stand-in, beside the project in the test's own folder."""
    home = project.path.parent / "users/me"
    (home / ".cache").mkdir(parents=True)
    (home / "notes").write_text("keep")
    project.write({"data/deep/precious": "keep"})
    (project.path / "to-home").symlink_to(home)
    (project.path / "to-data").symlink_to("data")
    return home


@pytest.mark.needs("posix files")
@pytest.mark.parametrize(
    ("path", "words"),
    [
        ("../users/me", "is the home directory"),
        ("../users/me/.cache/..", "is the home directory"),
        ("to-home/", "is the home directory"),
        ("../users", "holds the home directory"),
        (".", "is the project"),
        ("absent/..", "is the project"),
        ("..", "holds"),
        (".git", "repository"),
        (".proctor", "record"),
        ("to-data/deep", "is a symlink"),
    ],
)
def test_what_no_cache_could_be_is_refused(project, home, path, words):
    result = project.proctor("exec", "--wipe", path, "touch", "ran", env={"HOME": str(home)}).expect(4)
    assert words in result.output
    assert not (project.path / "ran").exists()
    assert (home / "notes").read_text() == project.read("data/deep/precious") == "keep"


@pytest.mark.needs("sh")
def test_files_folders_and_links_go_and_what_links_lead_to_stays(project, home):
    project.write({"cache/sub/entry": "", "index.db": ""})
    (project.path / "cache/link").symlink_to("../data")
    (project.path / "cache/sub").chmod(0o500)
    gone = ["cache", "index.db", "to-data/", "never/made", "to-home/.cache"]
    project.proctor("exec", *(f"--wipe={path}" for path in gone), "true", env={"HOME": str(home)}).expect(0)
    assert not any(os.path.lexists(project.path / path) for path in gone)
    assert project.read("data/deep/precious") == "keep"


@pytest.mark.needs("sh")
def test_it_acts_before_each_round_and_leaves_the_last_rounds_files(project):
    project.run("--repeat", "3", "--wipe", "cache", "mkdir", "cache", command="exec").expect(0)
    assert (project.path / "cache").exists()


@pytest.mark.needs("posix files")
def test_a_link_that_a_round_puts_on_the_way_is_not_followed(project, home):
    result = project.run("--repeat", "2", "--wipe", "cache/deep", "ln", "-s", "data", "cache", command="exec").expect(4)
    assert "symlink" in result.output
    assert project.read("data/deep/precious") == "keep"
