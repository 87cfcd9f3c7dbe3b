import shutil

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from clicktide.pipeline.report.page import write_report
from tests.evaluation.synthetic import ranker_columns, retriever_columns
from tests.report.runs import MARKUP, model_result, run_result

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")


@pytest.fixture
def visit():
    """Opens a page offline. An error, a dialog or a request for another file fails the test."""
    problems = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)

        def opened(path, width=1280):
            page = browser.new_page(offline=True, viewport={"width": width, "height": 800})
            page.on("console", lambda line: line.type == "error" and problems.append(line.text))
            page.on("pageerror", lambda error: problems.append(error))
            page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
            page.on("request", lambda r: r.url != path.as_uri() and problems.append(r.url))
            page.goto(path.as_uri())
            page.wait_for_selector("body[data-drawn]", timeout=120_000)
            return page

        yield opened
        browser.close()
    assert problems == []


def test_charts_are_drawn_tables_sort_and_markup_stays_text(visit, models, tmp_path):
    page = visit(write_report(run_result(models), tmp_path / "1"))
    charts = page.locator(".chart").all()
    assert len(charts) == 12
    assert all(chart.locator(".trace path").count() for chart in charts)

    table = page.locator("#slices-caen")
    orders = []
    for _ in range(2):
        table.get_by_role("button", name="Rows").click()
        sizes = table.locator("tbody td:first-of-type").all_inner_texts()
        orders.append([int(size.replace(",", "")) for size in sizes])
    rising, falling = orders
    assert rising == sorted(rising)
    assert falling == sorted(falling, reverse=True)
    assert rising[-1] < falling[-1]

    table.get_by_label("Find a slice").fill("<script")
    expect(table.locator(".name")).to_have_text([MARKUP])
    expect(page.locator("#prices figcaption").last).to_have_text(f"Item {MARKUP}")


def test_report_and_index_fit_a_phone(visit, models, tmp_path):
    for run_id in "12":
        report = write_report(run_result(models), tmp_path / run_id)
    for path in (report, tmp_path / "index.html"):
        assert visit(path, 360).evaluate("document.documentElement.scrollWidth") == 360


def test_4000_categories_stay_under_5_mb(visit, tmp_path):
    categories = {
        "category": np.char.add("Home and garden / ", (np.arange(80_000) % 4000).astype(str))
    }
    models = {
        "caen": model_result("caen", ranker_columns(0, 80_000, 0.2) | categories, tmp_path),
        "dmfp": model_result("dmfp", retriever_columns(0, 80_000) | categories, tmp_path),
    }
    report = write_report(run_result(models), tmp_path / "reports" / "1")
    assert report.stat().st_size < 5_000_000
    table = visit(report).locator("#slices-caen")
    table.get_by_label("Dimension").select_option("Category")
    expect(table.locator(".shown")).to_have_text("8 of 4,000 slices")
