"""What holds for all the pages: text stays text, nothing is loaded, and they can be read in any light and width."""

import re
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from proctor._model.summary import Activity, Incident, Machine, MergedShard, ModuleResult, Process, Step
from proctor._report import html
from proctor._report.html.marks import MARKS, TEST_MARKS

MARKUP = "<planted-a>\" planted-b=\"1' planted-c='1</script></pre></title></noscript>--><planted-d>{{ 7 }}&lt;"

# The lowest contrast between any visible text and what lies behind it, as WCAG 2 defines it.
CONTRAST = """
const pen = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
const luminance = (...layers) => {
  for (const colour of layers) Object.assign(pen, { fillStyle: colour }).fillRect(0, 0, 1, 1);
  const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map((value) => value / 255)
    .map((value) => (value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4));
  return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
};
const behind = (each) => (each ? [...behind(each.parentElement), getComputedStyle(each).backgroundColor] : []);
const written = [...document.body.querySelectorAll("*")]
  .filter((element) => element.checkVisibility() && [...element.childNodes].some((node) => node.data?.trim()));
return Math.min(...written.map((element) => {
  const [ink, paper] = [luminance(getComputedStyle(element).color), luminance(...behind(element))];
  return Math.max(ink / paper, paper / ink);
}));
"""


def run_full_of(make, word):
    texts = {"message": word, "detail": word + ".", "file": word, "signal": word, "output": {word: word}}
    activities = [Activity(kind="process", name=word, outcome=word, start=0.1, duration=0.1)]
    attempt = make.attempt("failed", word, properties=[(word, word)], activities=activities, **texts)
    process = Process(pid=1, command=word, state=word, waits_on=word, stack=word, label=word)
    incident = Incident(
        kind="crash", phase="call", subject=word, detail=word, report=word, step=word, worker=word, processes=[process]
    )
    module = ModuleResult(id=word, verdict="failed", message=word, detail=word)
    steps = [Step(name=word, runner="pytest", args=[word], reason=word, python=word, modules=[module])] * 2
    about = dict.fromkeys(["id", "version", "plan", "cwd", "commit", "branch"], word)
    machine = Machine(host=word, gpus=[word], values={word: word})
    attempt.memory_gained = 1 << 30
    tests = [make.test(word, attempt, step=word, quarantined=word, quarantined_until=word)]
    about["reason"] = word
    about["shards"] = [MergedShard(index=1, count=1, lane=word, exit_code=1, reason=word, machine=machine, steps=steps)]
    return make.summary(tests, [incident], steps=steps, notes=[word], machine=machine, **about)


@pytest.fixture(params=["run", "compare", "why", "hunt", "history"])
def page_of(request, make, examples):
    """Makes the page with one text in every place that a user can fill."""
    return {
        "run": lambda word: html.run_page(run_full_of(make, word)),
        "compare": lambda word: html.compare_page(examples.comparison(word)),
        "why": lambda word: html.why_page(examples.explanation(word)),
        "hunt": lambda word: html.hunt_page(examples.hunt(word)),
        "history": lambda word: html.history_page(examples.history(word)),
    }[request.param]


def open_fully(tab, page, title, **options):
    tab.open(page, **options)
    if tab.texts("#details"):
        tab.press("n")
        tab.details(title)


def test_markup_stays_text_and_nothing_is_loaded(tab, page_of):
    open_fully(tab, page_of(MARKUP), MARKUP)
    names = tab.run("return [...document.querySelectorAll('*')].flatMap(e => [e.localName, ...e.getAttributeNames()])")
    assert not [name for name in names if "planted" in name]
    assert MARKUP in tab.text("main")
    assert tab.run("return performance.getEntriesByType('resource')") == []


def test_controls_and_colour_codes_are_not_passed_on(page_of):
    page = page_of("\x1b[31mred\x00\u202e").decode()
    assert r"red\x00\u202e" in page
    assert not re.search("[\x00\x1b\u202e]", page)


def test_an_undecodable_argument_is_spelt_out(examples):
    assert rb"caf\udce9" in html.compare_page(examples.comparison("caf\udce9"))


@pytest.mark.chromium_only
def test_the_policy_stops_a_script_that_is_not_the_pages_own(tab, page_of):
    tab.open(page_of("plain").replace(b"</main>", b"<script>document.title = 'changed'</script></main>"))
    assert tab.driver.title != "changed"
    [refusal] = tab.driver.get_log("browser")
    assert "Content Security Policy" in refusal["message"]


def test_a_long_word_does_not_widen_a_narrow_page(tab, page_of):
    open_fully(tab, page_of("w" * 150), "w" * 150, width=360)
    assert tab.run("return document.documentElement.scrollWidth - document.documentElement.clientWidth") == 0


@pytest.mark.parametrize("scheme", ["light", "dark"])
@pytest.mark.chromium_only
def test_text_has_enough_contrast(tab, examples, scheme):
    tab.open(html.run_page(examples.run()), "#test=test_a.py::test_hang", scheme=scheme).details("test_a.py::test_hang")
    assert tab.run(CONTRAST) >= 4.5
    assert tab.open(html.history_page(examples.history()), scheme=scheme).run(CONTRAST) >= 4.5


@pytest.mark.chromium_only
def test_the_theme_follows_the_system_until_one_is_chosen(tab, examples):
    def is_dark():
        return int(re.search(r"\d+", tab.find("body").value_of_css_property("background-color"))[0]) < 128

    tab.open(html.why_page(examples.explanation()), scheme="dark")
    assert is_dark()
    tab.find("#theme").click()
    assert not is_dark()


def test_a_served_page_remembers_the_theme(tab, examples, tmp_path):
    """Served, because storage is undefined for `file:` addresses: Chromium now and then shows them an empty one."""
    (tmp_path / "index.html").write_bytes(html.why_page(examples.explanation()))
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            tab.driver.get(f"http://127.0.0.1:{server.server_port}/")
            tab.find("#theme").click()
            tab.driver.refresh()
        finally:
            server.shutdown()
    assert tab.text("#theme") == "Theme: light"


def test_no_two_verdicts_share_a_sign():
    assert len({MARKS[name].sign for name in TEST_MARKS}) == len(TEST_MARKS)
