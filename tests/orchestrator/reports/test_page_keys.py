"""The page under real keys, the browser's history and a phone's width."""

from dataclasses import replace

import pytest
from playwright.sync_api import expect

import wattsweep
from tests.support.browser import opened, wait_until_drawn
from tests.support.measured import measured
from tests.support.report_runs import stored
from wattsweep_core.flags import Flag
from wattsweep_core.schema import points_to_batch
from wattsweep_core.store.manifest import Manifest, RunState
from wattsweep_core.store.writer import RunWriter

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    points = [
        measured(
            core_mhz, 1.0, power_w, workload=f"{name}-training/imagenet/batch-{n}", gpu_model=name
        )
        for n, name in enumerate(["resnet", "bert"] * 7, 1)
        for core_mhz, power_w in ((None, 100), (900, 100 - n))
    ]
    return wattsweep.report(stored(tmp_path_factory.mktemp("many") / "run", points)).path


@pytest.fixture
def page(browser, many):
    with opened(browser, many) as shown:
        yield shown


def shown_saving(page):
    return page.locator("#detail .tile b").first


def test_tab_passes_through_the_headers_and_enter_and_space_sort(page):
    page.focus("#overview th >> nth=0 >> button")
    page.keyboard.press("Tab")
    expect(page.locator(":focus")).to_have_text("Energy saved")
    page.keyboard.press("Enter")
    expect(page.locator("#overview td").nth(1)).to_have_text("14.0%")
    page.keyboard.press("Space")
    expect(page.locator("#overview td").nth(1)).to_have_text("1.0%")
    for _ in range(page.locator("#overview th").count()):
        page.keyboard.press("Tab")
    expect(page.locator(":focus")).to_contain_text("batch-2")
    page.keyboard.press("Enter")
    expect(shown_saving(page)).to_have_text("2.0%")
    expect(page.locator("#workload")).to_be_focused()


def test_a_click_on_a_header_leaves_the_browser_its_keys(page):
    page.evaluate("""() => {
        window.taken = [];
        addEventListener("keydown", (event) => event.defaultPrevented && taken.push(event.key));
    }""")
    page.get_by_role("columnheader", name="Workload").click()
    page.keyboard.press("Control+f")
    page.keyboard.press("PageDown")
    box = page.locator("#answer .scroll")
    page.wait_for_function("box => box.scrollTop + scrollY > 0", arg=box.element_handle())
    assert page.evaluate("taken") == []


def test_reload_and_back_keep_the_workload(page):
    first = shown_saving(page).inner_text()
    page.get_by_role("link", name="batch-7").click()
    expect(shown_saving(page)).to_have_text("7.0%")
    page.keyboard.press("ArrowDown")
    expect(shown_saving(page)).to_have_text("9.0%")
    page.get_by_role("link", name="Method").click()
    page.reload()
    expect(shown_saving(page)).to_have_text("9.0%")
    page.goto("about:blank")
    page.go_back()
    wait_until_drawn(page)
    expect(shown_saving(page)).to_have_text("9.0%")
    assert page.input_value("#workload").startswith("resnet-training/imagenet/batch-9")
    page.go_back()
    page.go_back()
    expect(shown_saving(page)).to_have_text(first)


def test_the_filter_takes_words_in_any_order_and_says_when_none_match(page):
    page.focus("#filter")
    page.keyboard.type("-12  BERT")
    expect(page.locator("#overview tbody tr:visible")).to_have_count(1)
    expect(page.locator("#no-match")).to_be_empty()
    page.keyboard.type(" resnet")
    expect(page.locator("#no-match")).to_contain_text("No workload matches")
    page.keyboard.press("Escape")
    expect(page.locator("#overview tbody tr:visible")).to_have_count(14)


def test_a_phone_shows_a_name_and_its_saving_together(browser, many):
    with opened(browser, many, width=320) as page:
        name, saving = page.locator("#overview tbody td").all()[:2]
        name.scroll_into_view_if_needed()
        expect(saving).to_have_text("2.0%")
        for cell in (name, saving):
            expect(cell).to_be_in_viewport(ratio=0.99)


def test_a_pick_brings_the_trace_of_a_usable_trial_into_view(browser, survey, tmp_path):
    points = [point for point in survey.points if point.workload == "gemm"]
    lowest = min((point.setting for point in points), key=lambda setting: setting.height)
    first = min((p for p in points if p.setting == lowest), key=lambda point: point.started_at)
    writer = RunWriter(tmp_path / "run", Manifest("sweep"))
    spoiled = [replace(p, flags=(Flag.OTHER_TENANT,)) if p is first else p for p in points]
    writer.append_points(points_to_batch(spoiled))
    for batch in survey.sample_batches():
        writer.append_samples(batch)
    writer.finish(RunState.COMPLETE, [])
    with opened(browser, wattsweep.report(writer.folder).path) as page:
        page.focus("figure[data-name=saving-map] > svg")
        page.keyboard.press("ArrowRight")
        page.keyboard.press("Enter")
        title = page.locator("figure[data-name=trace] h4")
        expect(title).to_have_text(f"Power trace at {lowest}")
        expect(title).to_be_in_viewport()
        page.keyboard.press("ArrowUp")
        expect(title).to_have_text(f"Power trace at {lowest}, left out")
