"""The options with which `run` reproduces a cause. They act inside the tests' process."""

import pytest

TESTS = """
    import datetime, glob, os, pathlib, pickle, random, resource, sys, time

    def test_date():
        assert datetime.date.today() == datetime.datetime.now().date() == datetime.date(2028, 2, 29)
        assert time.strftime("%Y-%m-%d") == str(datetime.date.fromtimestamp(time.time())) == "2028-02-29"
        assert type(pickle.loads(pickle.dumps(datetime.datetime.now()))) is datetime.datetime

    def test_listing():
        assert os.listdir("parts") == [each.name for each in pathlib.Path("parts").iterdir()] == [*"cba"]
        assert glob.glob("*", root_dir="parts") == [each.name for each in pathlib.Path("parts").glob("*")] == [*"cba"]

    def test_others():
        assert resource.getrlimit(resource.RLIMIT_NOFILE)[0] == 250
        assert sys.getswitchinterval() < 1e-4
        assert "PRESENT" not in os.environ

    def test_seed(): assert random.random() == random.Random(7).random()
    def test_seed_again(): assert random.random() == random.Random(7).random()
    def test_its_own_seed(): random.seed(1)
    def test_its_own_seed_stays(): assert random.random() == random.Random(1).random()
    """


@pytest.mark.needs("rlimits")
def test_each_option_reaches_the_tests(project):
    project.write({"test_a.py": TESTS, "parts/b": "", "parts/c": "", "parts/a": ""})
    options = "--pin-date 2028-02-29T12:00 --listing-order reversed --ulimit nofile=250 --switch-interval 1"
    result = project.run(*options.split(), "--pin-seed", "7", "--unset-env", "PRESENT", env={"PRESENT": "1"}).expect(0)
    assert result.summary["counts"]["passed"] == 7
