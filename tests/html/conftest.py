"""One headless Chromium and one Firefox for all the tests here, and examples of what the pages show."""

import itertools
import os
import shutil
from types import SimpleNamespace

import pytest
from support import thorough, wait_for

from proctor._model import diagnosis, history_view, verdicts
from proctor._model.bursts import find_bursts
from proctor._model.statistics import interval
from proctor._model.summary import Activity, Attempt, Incident, Process, Sample, Step, Summary, TestResult

QUIET = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)
FIREFOX_OFFLINE = {"services.settings.server": "data:,", "network.captive-portal-service.enabled": False}
STARTED = 1_790_000_000

# Firefox's driver has no log to read, so the page keeps its own errors.
KEEP_ERRORS = """
const keep = (error) => (document.documentElement.dataset.error = error);
addEventListener("error", (event) => keep(event.message));
addEventListener("unhandledrejection", (event) => keep(event.reason));
"""


def pytest_configure(config):
    config.addinivalue_line("markers", "firefox_too: runs in Firefox by default; the others do so only as `thorough`")
    config.addinivalue_line("markers", "chromium_only: needs Chromium's own protocol")


def pytest_generate_tests(metafunc):
    if "browser" in metafunc.fixturenames:
        marked = metafunc.definition.get_closest_marker
        firefox = [] if marked("chromium_only") else ["firefox" if marked("firefox_too") else thorough("firefox")]
        metafunc.parametrize("browser", ["chromium", *firefox], indirect=True, scope="session")


class Tab:
    """The browser, as a reader uses it."""

    def __init__(self, driver, folder):
        self.driver = driver
        self._files = (folder / f"page-{number}.html" for number in itertools.count())

    def open(self, page, fragment="", *, width=1400, height=1000, scheme="light"):
        """Open a page from a file, and wait until its script is done."""
        file = next(self._files)
        file.write_bytes(page)
        if self.driver.name == "firefox":
            self.driver.set_window_size(width, height)  # it allows no less than 500 or so
        else:
            size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
            self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
            media = {"features": [{"name": "prefers-color-scheme", "value": scheme}]}
            self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", media)
        self.driver.get(file.as_uri() + fragment)
        self.run(KEEP_ERRORS)
        wait_for(lambda: self.run("return !document.querySelector('#load-error[hidden] + #explorer[hidden]')"))
        self.settle()
        return self

    def run(self, script, *arguments):
        return self.driver.execute_script(script, *arguments)

    def settle(self):
        self.driver.execute_async_script("requestAnimationFrame(() => requestAnimationFrame(arguments[0]))")

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def texts(self, selector):
        return self.run("return [...document.querySelectorAll(arguments[0])].map(e => e.textContent.trim())", selector)

    def text(self, selector):
        """What is visible of an element."""
        return self.find(selector).text

    def press(self, *keys):
        self.driver.switch_to.active_element.send_keys(*keys)
        self.settle()

    def details(self, title):
        """The text of the pane of details, once it has this title."""
        wait_for(lambda: self.texts("#details:not([hidden]) h2") == [title])
        return self.text("#details")

    @property
    def fragment(self):
        return self.run("return location.hash")


def program(*names):
    return next(filter(None, map(shutil.which, names)), None) or pytest.skip(f"needs {names[0]} on PATH")


@pytest.fixture(scope="session")
def browser(request, tmp_path_factory):
    webdriver = pytest.importorskip("selenium.webdriver")
    if request.param == "firefox":
        options = webdriver.FirefoxOptions()
        options.binary_location = program("firefox-esr", "firefox")
        options.add_argument("-headless")
        options.preferences.update(FIREFOX_OFFLINE)
        driver = webdriver.Firefox(options, webdriver.FirefoxService(program("geckodriver")))
    else:
        options = webdriver.ChromeOptions()
        options.binary_location = program("chromium", "chromium-browser", "google-chrome")
        for flag in [*QUIET.split(), f"--user-data-dir={tmp_path_factory.mktemp('profile')}"]:
            options.add_argument(flag)
        if os.name == "posix" and os.geteuid() == 0:
            options.add_argument("--no-sandbox")
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        driver = webdriver.Chrome(options, webdriver.ChromeService(program("chromedriver")))
    with driver:
        yield driver


@pytest.fixture
def tab(browser, tmp_path):
    """Fails the test if the page threw an error or broke its own policy."""
    yield Tab(browser, tmp_path)
    error = browser.execute_script(
        "try { localStorage.clear() } catch {} return document.documentElement.dataset.error"
    )
    assert error is None
    assert browser.name == "firefox" or browser.get_log("browser") == []


def summarise(tests, incidents=(), **fields):
    fields = {"exit_code": 1, "started": STARTED, "steps": [Step(runner="pytest", args=["tests"])]} | fields
    return Summary(counts=verdicts.count(tests), tests=tests, incidents=list(incidents), **fields)


def result(name, *attempts, **fields):
    verdict, flaky = verdicts.verdict_of(attempts), verdicts.is_flaky(attempts)
    module = name.partition("::")[0]
    return TestResult(id=name, verdict=verdict, flaky=flaky, attempts=list(attempts), module=module, **fields)


def attempt(verdict, worker="main", start=0.1, duration=0.1, **fields):
    return Attempt(verdict=verdict, worker=worker, start=start, duration=duration, **fields)


@pytest.fixture
def make():
    """Short ways to build a summary."""
    return SimpleNamespace(summary=summarise, test=result, attempt=attempt)


def eventful_run():
    """Ten seconds on three workers, in which a little of everything happens."""
    activities = [
        Activity(kind="service", name="redis-server", start=0.6, duration=1.8, pid=510, outcome="stopped"),
        Activity(kind="process", name="worker.py", start=1.0, duration=0.4, pid=511, outcome="SIGABRT"),
        Activity(kind="process", name="worker.py", start=1.4, duration=0.8, pid=512, outcome="exit 0"),
        Activity(kind="span", name="warm-up", start=0.5, duration=0.9),
    ]
    failure = {
        "message": "assert 41 == 42",
        "detail": "    def test_sum():\n>       assert total() == 42\nE       assert 41 == 42\n\ntest_a.py:7",
        "output": {"stdout": "\x1b[32madding up\x1b[0m\n", "stderr": "a warning\n"},
        "file": "test_a.py",
        "line": 7,
    }
    tests = [
        result("test_a.py::test_served", attempt("passed", "gw0", 0.5, 2, activities=activities)),
        result("test_a.py::test_sum[1+1 & 50%]", attempt("failed", "gw0", 2.5, 1, **failure), alone="passed"),
        result("test_a.py::test_hang", attempt("timeout", "gw0", 3.5, 4, message="no end after 4s")),
        result("test_b.py::test_leaky", attempt("passed", "gw2", 0.5, 1.5)),
        result("test_b.py::test_slow", attempt("passed", "gw2", 2, 6)),
        result(
            "test_b.py::test_retried",
            attempt("crashed", "gw2", 8, 0.5, signal="SIGSEGV"),
            attempt("passed", "gw2", 9, 1),
        ),
        result("test_c.py::test_gpu", attempt("skipped", "gw10", 0.5, 0.4, message="needs a GPU", phase="setup")),
        result("test_c.py::test_unreached"),
    ]
    tests += [result(f"test_d.py::test_quick[{n}]", attempt("passed", "gw10", 1 + n / 50, 0.02)) for n in range(200)]
    tree = [
        Process(
            pid=400,
            parent=1,
            command="pytest tests",
            state="sleeping",
            waits_on="child 520",
            stack="test_hang (test_a.py:12)",
        ),
        Process(pid=520, parent=400, command="python spin.py", state="running", cpu=0.98, stack="spin (spin.py:3)"),
    ]
    leaked = [Process(pid=600, command="sleep 100")]
    incidents = [
        Incident(
            kind="leak",
            phase="teardown",
            subject="test_b.py::test_leaky",
            detail="left sleep 100 running",
            worker="gw2",
            at=2,
            until=8.5,
            processes=leaked,
        ),
        Incident(
            kind="timeout",
            phase="call",
            subject="test_a.py::test_hang",
            detail="no end after 4s",
            stall="blocked",
            worker="gw0",
            at=7.5,
            processes=tree,
            report="the whole report",
        ),
        Incident(
            kind="crash",
            phase="call",
            subject="test_b.py::test_retried",
            detail="died of SIGSEGV",
            signal="SIGSEGV",
            worker="gw2",
            at=8.5,
        ),
    ]
    for n in range(5):
        test = result(f"test_e{n}.py::test_killed", attempt("crashed", "gw10", 5.4 + n / 4, 0.2, signal="SIGKILL"))
        tests.append(test)
        incidents.append(
            Incident(
                kind="crash",
                phase="call",
                subject=test.id,
                detail="died of SIGKILL",
                signal="SIGKILL",
                module=test.module,
                worker="gw10",
                at=5.6 + n / 4,
            )
        )
    samples = [Sample(at=n / 2, pressure=0.9 if 10 <= n <= 16 else 0.1) for n in range(1, 21)]
    summary = summarise(
        tests, incidents, duration=10, samples=samples, id="20260921-141320-a1b2", commit="0f1e2d3c4b5a", branch="main"
    )
    summary.incidents += find_bursts(summary)
    return summary


def comparison_of(word="warm"):
    group = diagnosis.FailureGroup(
        outcome="SIGABRT", shape=f"{word} cache is torn", count=18, example=f"loading {word}"
    )
    arms = [
        diagnosis.Arm(
            name=word,
            trials=8000,
            failures=18,
            interval=interval(18, 8000),
            outcomes={"SIGABRT": 18},
            groups=[group],
            options=f"--env CACHE={word}",
            median_duration=0.21,
        ),
        diagnosis.Arm(
            name="private", trials=8000, failures=0, interval=interval(0, 8000), p_value=7.6e-6, conclusion="differs"
        ),
    ]
    return diagnosis.Comparison(
        arms=arms,
        p_value=7.6e-6,
        conclusion="differs",
        finding=f"{word} fails more often.",
        not_established=[f"That only {word} can fail."],
        command=["python", word],
    )


def explanation_of(word="test_polluter"):
    counts = [
        ("alone", "probe", 0, 1),
        ("after 100 tests", "narrow", 1, 1),
        (f"after {word}", "confirm", 6, 6),
        ("alone, again", "control", 0, 6),
        ("under load", "probe", 0, 0),
    ]
    experiments = [
        diagnosis.Experiment(
            name=name, purpose=purpose, failures=k, runs=n, interval=interval(k, n), no_verdict=int(not n)
        )
        for name, purpose, k, n in counts
    ]
    return diagnosis.Explanation(
        test=f"test_a.py::test_victim[{word}]",
        cause="order",
        culprits=[word],
        state=[diagnosis.StateChange(name=word, kind="global", before=word, after=f"[{word}]", line=f"{word}:3")],
        runs=15,
        reproduce=f"proctor run {word}",
        finding=f"It fails after {word}.",
        failure=f"KeyError: {word}",
        p_value=0.001,
        experiments=experiments,
        not_established=[f"What {word} changes."],
    )


def hunt_of(word="test_polluter"):
    victim, other = explanation_of(word), explanation_of(word)
    other.test = "test_a.py::test_other"
    unexplained = diagnosis.Explanation(test="test_b.py::test_rare", cause="not-reproduced", runs=0, reproduce="")
    return diagnosis.Hunt(
        findings=[unexplained, victim, other],
        runs=40,
        tests=12,
        always_failing=[word],
        rounds=[diagnosis.Round(name=f"with {word}", runs=1, tests=12, failures=3, duration=1.5)],
        command=["--", word],
        not_established=[f"Nothing of {word}."],
    )


def history_of(word="nightly"):
    outcomes = ["passed"] * 20 + ["failed", "passed", "retried", "skipped", "failed"] + ["passed"] * 16
    strip = [
        history_view.Mark(
            outcome=outcome, time=STARTED + 3600 * n, source=f"{word}.xml", labels={word: word}, message=word
        )
        for n, outcome in enumerate(outcomes)
    ]
    counts = [("event", word, 0, 30), ("event", "pull_request", 3, 10), ("branch", "main", 3, 40)]
    rates = [
        history_view.Rate(label=label, value=value, bad=k, ran=n, interval=interval(k, n))
        for label, value, k, n in counts
    ]
    group = history_view.FailureGroup(
        signature=f"OSError: {word} N", count=3, example=f"OSError: {word} 98", first=STARTED, last=STARTED
    )
    tests = [
        history_view.TestHistory(
            id=f"test_a.py::test_port[{word}]",
            runs=41,
            failures=2,
            retried=1,
            skips=1,
            flaky=True,
            by={},
            interval=interval(3, 40),
            remarks=[f"It never failed under {word}."],
            rates=rates,
            strip=strip,
            failure_groups=[group],
        ),
        history_view.TestHistory(
            id="test_a.py::test_gpu",
            runs=41,
            failures=0,
            skips=41,
            flaky=False,
            by={},
            remarks=["It has only ever been skipped."],
        ),
    ]
    burst = history_view.RunBurst(
        source=f"{word}.xml", time=STARTED, detail=f"7 deaths in {word}", report=f"hit: {word}"
    )
    return history_view.History(tests=tests, text=word, runs=41, bursts=[burst], remarks=[f"Most runs are {word}."])


@pytest.fixture
def examples():
    """Makers of what each page shows. All but the first put their argument into every text that a user can choose."""
    return SimpleNamespace(
        run=eventful_run, comparison=comparison_of, explanation=explanation_of, hunt=hunt_of, history=history_of
    )
