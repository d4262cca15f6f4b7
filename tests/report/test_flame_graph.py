"""The flame graph of known stacks, in Chromium."""

from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from counterd.report.colours import FIXED
from counterd.report.flame_graph import Box, WeightedStack, flame_graph
from counterd.report.page import Page
from tests.report.browsing import HOSTILE, visit

PROGRAM, MAIN = Box("heat"), Box("main", "/src/heat.c:9", True)
SWEEP, SAVE = Box("sweep", "/src/heat.c:17", True), Box("save", "/src/heat.c:31", True)
STACKS = [
    WeightedStack([PROGRAM, MAIN, SWEEP], 4, 400, "memory-latency"),
    WeightedStack([PROGRAM, MAIN, SWEEP, Box("exp", "libm.so.6")], 1, 100, "compute"),
    WeightedStack([PROGRAM, MAIN, SAVE, Box("fsync", "libc.so.6")], 3, 30, "io", phase=1),
    WeightedStack([PROGRAM, MAIN, SAVE, Box("qsort"), SAVE], 1, 100, "compute", phase=1),
    WeightedStack([PROGRAM, Box(f"</script><!--{HOSTILE}", HOSTILE)], 1, 2, "compute", phase=1),
]


@pytest.fixture
def tab(browser, tmp_path):
    graph = flame_graph(STACKS, unit="s", phases=["first", HOSTILE])
    (tmp_path / "page.html").write_text(
        Page("job").folded(Page("").flame_graph(graph), is_open=True).html()
    )
    tab, complaints = visit(browser, tmp_path / "page.html")
    tab.on("pageerror", complaints.append)
    yield tab
    assert complaints == []
    tab.close()


def widths(tab):
    """In percent of the graph, by each box's first word."""
    measure = (
        "boxes => boxes.map(box => [box.textContent, box.offsetWidth / box.parentNode.offsetWidth])"
    )
    found = tab.locator(".boxes button").evaluate_all(measure)
    return {text.split()[0][:9]: round(100 * width) for text, width in reversed(found)}


def box(tab, text):
    return tab.locator(".boxes button", has_text=text).first


def test_boxes_are_as_wide_as_their_time_and_have_their_causes_colour(tab):
    assert widths(tab) == {
        "all": 100,
        "heat": 100,
        "main": 90,
        "sweep": 50,
        "save": 40,
        "exp": 10,
        "fsync": 30,
        "qsort": 10,
        "</script>": 10,
    }
    for name, cause in [("sweep", "memory-latency"), ("fsync", "io"), ("main", "mixed")]:
        assert (
            box(tab, name).evaluate("box => box.style.getPropertyValue('--cause')") == FIXED[cause]
        )
    box(tab, "sweep").hover()
    assert (
        tab.inner_text(".detail")
        == "sweep · /src/heat.c:17 · 50.0%, 5 s · memory-latency 80.0%, compute 20.0%"
    )


def test_a_click_zooms_in_and_the_button_or_escape_zooms_out(tab):
    whole = widths(tab)
    for zoom_out in (lambda: tab.click(".reset"), lambda: tab.keyboard.press("Escape")):
        box(tab, "sweep").click()
        assert widths(tab) == {"all": 100, "heat": 100, "main": 100, "sweep": 100, "exp": 20}
        zoom_out()
        assert widths(tab) == whole


def test_a_search_marks_its_matches_and_counts_recursion_once(tab):
    tab.fill(".search", "SAVE")
    assert tab.locator(".match").count() == 2
    assert tab.inner_text(".matched") == "matches: 40.0%, 4 s"
    tab.fill(".search", "libm")
    assert tab.locator(".match").all_inner_texts() == ["exp"]
    tab.fill(".search", "(.*")
    assert tab.inner_text(".matched") == "no match"


def test_one_phase_or_only_the_users_code_can_be_chosen(tab):
    tab.select_option(".phase", "0")
    assert widths(tab) == {"all": 100, "heat": 100, "main": 100, "sweep": 100, "exp": 20}
    assert tab.locator(".flame .legend li").all_inner_texts() == ["memory-latency", "compute"]
    tab.select_option(".phase", "")
    tab.check(".own-only")
    assert widths(tab) == {"all": 100, "heat": 100, "main": 90, "sweep": 50, "save": 40}


def test_names_stay_text_and_few_samples_give_no_share(tab):
    box(tab, "</script>").hover()
    assert (
        tab.inner_text(".detail")
        == f"</script><!--{HOSTILE} · {HOSTILE} · too few samples for a share"
    )
    assert tab.title() == "job · counterd"
    assert tab.locator("img").count() == 0
    tab.set_viewport_size({"width": 400, "height": 800})
    assert tab.evaluate("document.documentElement.scrollWidth") <= 400


def test_the_page_runs_no_script_but_its_own(browser, tmp_path):
    html = Page("job").flame_graph(flame_graph([], unit="s")).html()
    (tmp_path / "page.html").write_text(
        html.replace("<main>", "<script>document.title='ran'</script><main>")
    )
    tab, _ = visit(browser, tmp_path / "page.html")
    assert (tab.title(), tab.inner_text(".detail")) == (
        "job · counterd",
        "Nothing was sampled here.",
    )


@given(
    st.lists(st.tuples(st.text("abc", max_size=6), st.integers(1, 99), st.integers(0, 2))),
    st.integers(1, 30),
)
def test_pruning_moves_time_only_to_callers(stacks, most):
    weighted = [
        WeightedStack(list(map(Box, path)), weight, 1, "", phase) for path, weight, phase in stacks
    ]
    graph, paths = flame_graph(weighted, unit="s", most_boxes=most), [""]
    for caller, number in graph["nodes"]:
        paths.append(paths[caller] + graph["boxes"][number][0])
    expected = Counter()
    for path, weight, phase in stacks:
        expected[max(filter(path.startswith, paths), key=len), phase] += weight
    assert len(set(paths)) == len(paths) <= most
    assert {
        (paths[node], phase): weight for node, phase, _, weight, _ in graph["weights"]
    } == expected
