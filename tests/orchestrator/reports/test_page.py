"""The page, as Chromium shows it."""

from dataclasses import replace

import pytest
from playwright.sync_api import expect

import wattsweep
from tests.support.browser import opened, wait_until_drawn
from tests.support.measured import measured
from tests.support.report_runs import HOSTILE, stored, valley
from wattsweep_core.flags import Flag
from wattsweep_core.gpu import Source
from wattsweep_core.point import Status
from wattsweep_core.store.manifest import Manifest

pytestmark = pytest.mark.slow

ENERGY = "#detail figure[data-name=energy]"


@pytest.fixture(scope="module")
def survey_report(survey, tmp_path_factory):
    return wattsweep.report(survey, out=tmp_path_factory.mktemp("page") / "report.html")


@pytest.fixture
def page(browser, survey_report):
    with opened(browser, survey_report.path) as shown:
        yield shown


def page_of(browser, folder, points, manifest=None, width=1280, **options):
    run = stored(folder / "run", points, manifest)
    return opened(browser, wattsweep.report(run, **options).path, width)


def centre_of(locator):
    locator.evaluate("node => node.scrollIntoView({block: 'center'})")
    # Scrolling hides the tip, and its event comes with the next frame.
    locator.evaluate("() => new Promise(r => requestAnimationFrame(() => setTimeout(r)))")
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def choose_workload(page, position):
    page.select_option("#workload", index=position)
    page.wait_for_selector(f"#detail[data-shown='{position}']", state="attached")
    wait_until_drawn(page)


def scrolls_sideways(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")


def test_the_answer_comes_first(browser, tmp_path):
    with page_of(browser, tmp_path, valley(), width=375) as page:
        assert page.inner_text("h1") == "Use core 1000 MHz"
        saving, slowdown, _ = page.locator("#answer .tile").all()
        assert saving.inner_text().splitlines()[1:] == ["25.0%", "95% interval: 23.9 to 26.1%"]
        assert slowdown.locator("b").inner_text() == "25.0%"
        expect(slowdown).to_be_in_viewport(ratio=1)
        assert page.locator(".mark, .origin").count() == 0


def test_every_section_and_plot_is_there_and_marked(page):
    sections = page.eval_on_selector_all("section", "all => all.map(s => s.id)")
    assert sections == ["answer", "plots", "spread", "issues", "method"]
    for position in (1, 0):
        choose_workload(page, position)
        names = page.eval_on_selector_all("figure", "all => all.map(f => f.dataset.name)")
        assert names[:6] == ["energy", "pareto", "time", "power", "saving-map", "slowdown-map"]
        assert {"efficiency", "trace", "spread-power", "spread-time"} <= set(names)
        marks = page.locator("figure svg .origin").all_text_contents()
        assert marks == ["SIMULATED, not measured"] * len(names)
        assert "NaN" not in page.inner_html("#detail")
    assert page.locator(f"{ENERGY} .band").count() == 2
    assert page.locator("figure[data-name=saving-map] .cell-label").count() == 6
    method = page.inner_text("#method")
    assert all(text in method for text in ("3 x Simulated H100", "Seed\n7", "shuffled"))


@pytest.mark.parametrize("source", [Source.REPLAYED, Source.IMPORTED, Source.PREDICTED])
def test_other_data_that_we_did_not_measure_is_marked_too(browser, tmp_path, source):
    points = [point for n in range(5) for point in valley(workload=f"job {n}", source=source)]
    with page_of(browser, tmp_path, points) as page:
        marks = page.locator("figure svg .origin").all_text_contents()
        assert len(marks) == page.locator("figure").count() == 5
        assert all(mark.startswith(source.name) for mark in [*marks, page.inner_text(".mark")])


def test_pointing_shows_a_row_and_rings_it_in_the_other_plots(browser, tmp_path):
    with page_of(browser, tmp_path, valley()) as page:
        page.mouse.move(*centre_of(page.locator(f"{ENERGY} .best")))
        expect(page.locator("#tip b")).to_have_text("core 1000 MHz (recommended)")
        expect(page.locator("#tip")).to_contain_text("Energy225.0 ±3.2 J")
        expect(page.locator("figure[data-name=time] .pointer")).to_be_visible()
        page.mouse.move(0, 0)
        expect(page.locator("#tip")).to_be_hidden()
        page.locator(f"{ENERGY} > svg").press("ArrowRight")
        expect(page.locator("#tip b")).to_have_text("core 800 MHz")
        page.keyboard.press("Escape")
        expect(page.locator("#tip")).to_be_hidden()


def test_a_click_shows_that_settings_trace_and_every_trial_has_one(page, survey):
    trace = page.locator("figure[data-name=trace] h4")
    page.mouse.click(*centre_of(page.locator("figure[data-name=saving-map] rect").first))
    expect(trace).to_have_text("Power trace at core 900 MHz, mem 1593 MHz")
    assert page.locator("#trace option").count() == sum(p.workload == "gemm" for p in survey.points)
    page.locator("#trace").press("End")
    expect(trace).to_have_text("Power trace at the default")


def test_dragging_zooms_and_the_legend_hides_a_line(page):
    plot = page.locator(f"{ENERGY} > svg")
    whole = plot.text_content()
    x, y = centre_of(plot)
    page.mouse.move(x - 50, y - 40)
    page.mouse.down()
    page.mouse.move(x + 50, y + 40)
    page.mouse.up()
    expect(plot).not_to_have_text(whole)
    page.get_by_role("button", name="Zoom out").click()
    expect(plot).to_have_text(whole)
    page.locator(ENERGY).get_by_role("button", name="mem 1593 MHz").click()
    expect(plot.locator(".line")).to_have_count(1)


def test_the_overview_sorts_filters_and_leads_to_the_plots(browser, tmp_path):
    points = [
        measured(core_mhz, 1.0, power_w, workload=f"job {n}")
        for n in range(1, 14)
        for core_mhz, power_w in ((None, 100), (900, 100 - n))
    ]
    with page_of(browser, tmp_path, points) as page:
        page.get_by_role("columnheader", name="Energy saved").click()
        expect(page.locator("#overview td").first).to_have_text("job 13")
        page.fill("#filter", "JOB 7")
        page.locator("#overview tbody tr:visible").click()
        expect(page.locator("#detail .tile b").first).to_have_text("7.0%")
        page.click("#settings summary")
        expect(page.locator("#settings tr.best")).to_contain_text("core 900 MHz (recommended)")


@pytest.mark.parametrize("width", [320, 768, 1920])
def test_nothing_scrolls_sideways(browser, survey_report, width):
    with opened(browser, survey_report.path, width) as page:
        page.eval_on_selector_all("details", "all => all.forEach(d => d.open = true)")
        page.wait_for_selector("#settings table")
        assert not scrolls_sideways(page)


def test_names_stay_text(browser, tmp_path):
    name = HOSTILE + "w" * 200
    points = [
        point
        for n in range(5)
        for gpu in "ab"
        for point in valley(
            workload=name + str(n), gpu_model=name, node=name, gpu_uuid=name + gpu, per=name
        )
    ]
    points.append(replace(points[1], trial_id=name, status=Status.FAILED, reason=name))
    manifest = Manifest("sweep", plan={"core": name}, notes=(name,))
    with page_of(browser, tmp_path, points, manifest, width=320, credit=name) as page:
        page.eval_on_selector_all("details", "all => all.forEach(d => d.open = true)")
        page.locator("#overview-charts figure > svg").press("ArrowRight")
        for place in ("#overview", "#workload", "#answer .remarks", "#issues", "#method", ENERGY):
            assert name in page.text_content(place)
        assert name in page.text_content("#tip")
        assert (page.locator("img").count(), page.locator("script").count()) == (0, 1)
        assert not scrolls_sideways(page)


def test_flagged_points_are_marked_and_excluded_ones_give_their_reason(browser, tmp_path):
    points = [
        *valley(),
        measured(1300, 1.05, 260, within=0.01, flags=(Flag.THERMAL,)),
        measured(900, 1.0, 50, within=0.01, flags=(Flag.OTHER_TENANT,)),
        measured(700, None, None, status=Status.FAILED, reason="out of memory"),
    ]
    with page_of(browser, tmp_path, points) as page:
        assert page.inner_text("h1") == "Use core 1000 MHz"
        assert page.get_attribute(f"{ENERGY} .dots", "d").count("M") == 4
        assert page.get_attribute(f"{ENERGY} .warning", "d").count("M") == 1
        tenant, failed, thermal = page.locator(".issue").all_inner_texts()
        assert "left out" in tenant
        assert "out of memory" in failed
        assert "kept" in thermal
        assert "wattsweep doctor" in page.locator("#issues code").all_inner_texts()


@pytest.mark.parametrize(
    ("points", "title"),
    [
        ([], "Nothing usable was measured"),
        ([measured(None, None, None, status=Status.FAILED, reason="lost")], "No recommendation"),
        ([measured(None, 2.0, 100, per="execution")], "200 J per execution"),
        ([measured(None, 1.0, None), measured(900, 1.5, None)], "No recommendation"),
        ([measured(None, 1.0, 100), measured(900, 2.0, 90)], "Keep the default"),
    ],
)
def test_a_run_without_an_answer_says_so(browser, tmp_path, points, title):
    with page_of(browser, tmp_path, points) as page:
        assert page.inner_text("h1") == title


def test_the_answer_needs_no_javascript(browser, survey_report):
    with browser.new_context(java_script_enabled=False, offline=True) as context:
        page = context.new_page()
        page.goto(survey_report.path.as_uri())
        for answer in survey_report.recommendations.recommendations:
            assert f"{answer.energy_saving:.1%}" in page.inner_text("#overview")
