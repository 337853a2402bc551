"""The timeline in a browser, by pointer and by keyboard."""

import pytest

from proctor._model.summary import Incident
from proctor._report.html import run_page

ENTER, SHIFT, END, LEFT, UP, RIGHT, DOWN = "\ue007", "\ue008", "\ue010", "\ue012", "\ue013", "\ue014", "\ue015"

# Moves the pointer over the canvas, and gives the box in which the tooltip holds all the words.
SWEEP = """
const canvas = document.querySelector("canvas"), tooltip = document.getElementById("tooltip");
canvas.scrollIntoView({ block: "center" });
const box = canvas.getBoundingClientRect();
const tells = (clientX, clientY) => {
  canvas.dispatchEvent(new PointerEvent("pointermove", { clientX, clientY }));
  return arguments[0].every((word) => tooltip.textContent.includes(word));
};
for (let y = Math.round(box.top); y < box.bottom; y += 9) {
  const found = [];
  for (let x = Math.round(box.left); x < box.right; x += 4) if (tells(x, y)) found.push(x);
  if (!found.length) continue;
  let [top, bottom] = [y, y];
  while (tells(found[0], top - 1)) top--;
  while (tells(found[0], bottom + 1)) bottom++;
  return { left: found[0], right: found.at(-1), x: (found[0] + found.at(-1)) / 2, y: (top + bottom) / 2 };
}
"""
PIXEL = """
const canvas = document.querySelector("canvas"), box = canvas.getBoundingClientRect();
const copy = new OffscreenCanvas(1, 1).getContext("2d");
copy.drawImage(canvas, Math.round(box.left - arguments[0]), Math.round(box.top - arguments[1]));
return [...copy.getImageData(0, 0, 1, 1).data];
"""


@pytest.fixture
def opened(tab, examples):
    return tab.open(run_page(examples.run()))


def drag(tab, start, end, y):
    steps = pytest.importorskip("selenium.webdriver").ActionChains(tab.driver, duration=0).w3c_actions
    steps.pointer_action.move_to_location(int(start), int(y)).pointer_down().move_to_location(
        int(end), int(y)
    ).pointer_up()
    steps.perform()
    tab.settle()


def turn_wheel(tab, x, y, modifiers):
    event = {"type": "mouseWheel", "x": x, "y": y, "deltaX": 0, "deltaY": -150, "modifiers": modifiers}
    tab.driver.execute_cdp_cmd("Input.dispatchMouseEvent", event)
    tab.settle()


def in_view(tab):
    return [float(time.rstrip("s")) for time in tab.text("#range").split(" to ")]


def test_a_click_on_a_child_process_opens_its_test(opened):
    bar = opened.run(SWEEP, ["worker.py: SIGABRT"])
    drag(opened, bar["x"], bar["x"], bar["y"])
    assert "redis-server" in opened.details("test_a.py::test_served")
    assert opened.fragment == "#test=test_a.py::test_served"


def test_a_leak_is_drawn_under_the_tests_that_follow_its_owner(opened):
    leak, later = opened.run(SWEEP, ["left sleep 100"]), opened.run(SWEEP, ["test_slow"])
    assert leak["y"] > later["y"]
    assert leak["left"] <= later["left"] < later["right"] < leak["right"]
    assert opened.run(PIXEL, leak["x"], leak["y"])[3] == 255
    assert opened.run(PIXEL, leak["right"] + 20, leak["y"])[3] == 0


@pytest.mark.firefox_too
def test_dragging_zooms_to_that_stretch(opened):
    bar = opened.run(SWEEP, ["test_slow"])
    drag(opened, bar["right"], bar["left"], bar["y"])
    assert in_view(opened) == pytest.approx([2, 8], abs=0.1)
    opened.find("#zoom-fit").click()
    opened.settle()
    assert in_view(opened) == [10]


@pytest.mark.chromium_only
def test_the_wheel_zooms_about_the_pointer_only_with_control(opened):
    bar = opened.run(SWEEP, ["test_slow"])
    turn_wheel(opened, bar["left"], bar["y"], modifiers=2)
    assert in_view(opened) == pytest.approx([1, 6], abs=0.1)
    turn_wheel(opened, bar["left"], bar["y"], modifiers=0)
    assert in_view(opened) == pytest.approx([1, 6], abs=0.1)


def test_the_keyboard_reaches_bars_zooms_and_pans(opened):
    opened.find("#lanes").send_keys(RIGHT, END, LEFT)
    opened.settle()
    assert "test_sum" in opened.text("#tooltip")
    opened.press("+")
    assert in_view(opened) == [1.5, 6.5]
    opened.press(SHIFT, RIGHT)
    assert in_view(opened) == [2.75, 7.75]
    opened.press("0", UP, UP, DOWN, UP, ENTER)
    assert "likely one cause" in opened.details("The whole run")


def test_a_search_dims_the_other_bars_and_the_keyboard_passes_them_by(opened):
    def colours():
        bars = [opened.run(SWEEP, words) for words in (["passed", "test_served"], ["failed", "test_sum"])]
        return [opened.run(PIXEL, bar["right"] - 6, bar["y"] + 5) for bar in bars]

    served, failed = colours()
    opened.press("/", "test_sum")
    dimmed, found = colours()
    assert found == failed
    assert dimmed[3] < served[3]
    opened.find("#lanes").send_keys(RIGHT, RIGHT, ENTER)
    opened.details("test_a.py::test_sum[1+1 & 50%]")


def test_one_short_failure_among_thousands_can_be_clicked(tab, make):
    tests = [
        make.test(f"t{n}", make.attempt("failed" if n == 1234 else "passed", start=n / 100, duration=0.01))
        for n in range(5000)
    ]
    bar = tab.open(run_page(make.summary(tests))).run(SWEEP, ["failed"])
    drag(tab, bar["x"], bar["x"], bar["y"])
    tab.details("t1234")
    tab.find("#details header button").click()
    tab.settle()
    assert in_view(tab) == pytest.approx([12.34, 12.35], abs=0.05)


def test_the_last_of_many_lanes_scrolls_into_view(tab, make):
    tests = [make.test(f"t{n}", make.attempt("passed", f"gw{n}")) for n in range(100)]
    tab.open(run_page(make.summary(tests)), "#test=t99").details("t99")
    tab.settle()
    assert tab.run(SWEEP, ["gw99"])


def test_the_timeline_follows_the_theme(opened):
    bar = opened.run(SWEEP, ["timeout", "gw0", "test_hang"])
    light = opened.run(PIXEL, bar["x"], bar["y"])
    opened.run("const theme = document.getElementById('theme'); theme.click(); theme.click()")
    opened.settle()
    assert sum(opened.run(PIXEL, bar["x"], bar["y"])) > sum(light)


def test_the_tests_around_an_open_one_are_not_dimmed_by_a_filter(opened):
    opened.find("#filters [value=failed]").click()
    opened.settle()
    bar = opened.run(SWEEP, ["passed", "test_slow"])
    dimmed = opened.run(PIXEL, bar["right"] - 6, bar["y"] + 5)[3]
    opened.press("n")
    opened.details("test_a.py::test_sum[1+1 & 50%]")
    opened.settle()
    bar = opened.run(SWEEP, ["passed", "test_slow"])
    assert opened.run(PIXEL, bar["right"] - 6, bar["y"] + 5)[3] > 2 * dimmed


@pytest.mark.firefox_too
def test_zooming_to_a_timeout_shows_the_hung_test_even_on_a_phone(tab, examples):
    tab.open(run_page(examples.run()), "#incident=2", width=390, height=800).details("test_a.py::test_hang")
    tab.find("#details .zoom").click()
    tab.settle()
    assert in_view(tab) == [1.5, 9.5]
    lanes, pane = (
        tab.run(f"return document.getElementById('{name}').getBoundingClientRect().toJSON()")
        for name in ("lanes", "details")
    )
    assert 0 <= lanes["top"] < lanes["bottom"] <= pane["top"]
    tab.find("#details .raise").click()
    assert "spin.py" in tab.text("#details")


def test_zooming_to_a_hang_outside_any_test_goes_back_to_the_workers_last_test(tab, make):
    stuck = Incident(kind="timeout", phase="shutdown", worker="main", at=40)
    summary = make.summary([make.test("t", make.attempt("passed", start=19, duration=1))], [stuck], duration=100)
    tab.open(run_page(summary), "#incident=1").details("The whole run")
    tab.find("#details .zoom").click()
    tab.settle()
    assert in_view(tab) == [10, 50]
