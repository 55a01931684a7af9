"""The report, in a real browser with no network."""

import re

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import expect

import streamdrift
from benchmarks.report import noisy_timeline
from streamdrift.report import write_report
from tests import loans
from tests.browser import LAPTOP, PHONE, chromium, fits_its_width, trace, visit  # noqa: F401

FIGURES = ("reconstruction", "features", "magnitude", "effects", "performance", "distribution")

HOSTILE = [
    "<img src=x onerror=alert(1)>",
    "</script><b>bold</b>",
    "<a href='//x'>%{z}</a>",
    "$x^2$ &amp; {{ 7*7 }}",
]


@pytest.fixture
def show(visit, tmp_path):  # noqa: F811
    def show(backtest, *arguments, **options):
        backtest.report(tmp_path / "report.html")
        return visit(tmp_path / "report.html", *arguments, **options)

    return show


def drawn(page):
    return [name for name in FIGURES if page.locator(f"#{name} .main-svg").first.is_visible()]


def test_the_verdict_and_findings_are_plain_text_before_any_script(backtest, tmp_path):
    backtest.report(tmp_path / "report.html")
    text = (tmp_path / "report.html").read_text().split("<script")[0]
    drifted = sum(result.status == "drift" for result in backtest.results)
    assert f"<h1>Drift in {drifted} of 48 windows</h1>" in text
    for alert in backtest.alerts:
        assert alert.state == "resolved" or alert.findings[0].message in text


@pytest.mark.parametrize("device", [LAPTOP, PHONE], ids=["laptop", "phone"])
def test_a_click_on_an_incident_shows_its_feature_and_window(show, monitor, backtest, device):
    page = show(backtest, device)
    assert drawn(page) == list(FIGURES)
    page.select_option("#feature", label="region")
    page.locator(".incident a", has_text="income rose").first.click()

    expect(page.locator("#window-name")).to_have_text("2026-03-04 06:00")
    expect(page.locator("#feature option:checked")).to_have_text("income")
    expect(page.locator("#closeup h2")).to_be_in_viewport()
    assert fits_its_width(page)
    # The page redraws a figure for each window, and must arrive at the notebook's.
    expected = backtest.plot_distribution("income", "2026-03-04T06:30")
    for number, bars in enumerate(expected.data):
        assert trace(page, "distribution", number)["y"] == pytest.approx(bars.y, abs=1e-5)


def test_a_joint_finding_shows_the_pair_before_and_after(show, backtest):
    page = show(backtest)
    page.locator(".incident").last.locator("a").first.click()
    expect(page.locator("#window-name")).to_have_text("2026-03-04 16:00")
    expect(page.locator("#pair")).to_contain_text("income")
    table = backtest.results[40].findings[0].pair
    for number, shares in enumerate([table.reference, table.window]):
        assert np.array(trace(page, "pair", number)["z"]) == pytest.approx(
            np.array(shares), abs=1e-3
        )


def test_a_heat_map_cell_chooses_its_window_in_any_time_zone(show, backtest):
    page = show(backtest, timezone_id="Asia/Kolkata")
    cells = page.locator("#features .nsewdrag")
    box = cells.bounding_box()
    cells.click(position={"x": box["width"] * 10.5 / 48, "y": box["height"] * 5 / 6}, force=True)
    expect(page.locator("#window-name")).to_have_text("2026-03-03 10:00")
    expect(page.locator("#feature option:checked")).to_have_text("region")
    page.click("#next")
    expect(page.locator("#window-name")).to_have_text("2026-03-03 11:00")
    expect(page.locator("#feature option:checked")).to_have_text("region")


def test_zooming_one_figure_zooms_them_all(show, backtest):
    page = show(backtest)
    ranges = "['magnitude', 'features'].map((id) => document.getElementById(id).layout.xaxis.range)"
    whole = page.evaluate(ranges)
    page.locator("#features").scroll_into_view_if_needed()
    box = page.locator("#features .nsewdrag").bounding_box()
    page.mouse.move(box["x"] + 200, box["y"] + 20)
    page.mouse.down()
    page.mouse.move(box["x"] + 500, box["y"] + 22, steps=3)
    page.mouse.up()
    expect(page.locator("#zoom-out")).to_be_visible()
    assert page.evaluate(ranges)[0] == page.evaluate(ranges)[1] != whole[0]
    page.click("#zoom-out")
    assert page.evaluate(ranges) == whole


def test_figures_follow_the_windows_width(show, backtest):
    page = show(backtest)
    page.set_viewport_size(PHONE["viewport"])
    for name in FIGURES:
        expect(page.locator(f"#{name} .main-svg").first).to_have_attribute("width", "358")
    assert fits_its_width(page)


def test_one_calm_window(show, monitor):
    page = show(monitor.backtest(loans.applications(48, 1)))
    expect(page.locator("h1")).to_have_text("No drift in 1 window")
    assert drawn(page) == list(FIGURES)
    assert not page.locator(".incident").count()


def test_windows_too_small_to_judge_are_not_called_calm(show, monitor):
    page = show(monitor.backtest(loans.applications(48, 3, per_hour=8)))
    expect(page.locator("h1")).to_have_text("Too few rows to judge")


def test_rows_without_times_or_scores_and_with_nulls(show):
    monitor = streamdrift.fit(loans.reference(), numeric=["age", "income"], rows=500)
    fault = streamdrift.Fault("nulls", "age", at="window:5")
    page = show(monitor.backtest(loans.applications(48, 10), fault=fault))
    assert drawn(page) == ["reconstruction", "features", "magnitude", "distribution"]
    expect(page.locator(".fault")).to_contain_text("Caught after 1 window (500 rows)")
    page.locator(".incident a").first.click()
    expect(page.locator("#window-name")).to_have_text("Window 5")
    expect(page.locator("#feature-facts")).to_contain_text("100.0% missing")


def test_a_drifting_segment_is_named(show):
    settings = {"timestamp": "timestamp", "every": "4h", "segment_by": "region"}
    monitor = streamdrift.fit(loans.reference(), numeric=["age", "income"], **settings)
    rise = 25 * (pl.col("region") == "east")
    page = show(monitor.backtest(loans.applications(48, 8).with_columns(pl.col("income") + rise)))
    expect(page.locator("#window-facts")).to_contain_text(re.compile("Drifting segments.*east"))


def test_windows_years_away_do_not_squash_the_rest(show, monitor):
    strays = [loans.applications(hour, 1, per_hour=40) for hour in (100_000, 200_000)]
    page = show(monitor.backtest(pl.concat([loans.applications(48, 12), *strays])))
    start, end = page.evaluate("document.getElementById('magnitude').layout.xaxis.range")
    assert (start[:13], end[:13]) == ("2026-03-02T23", "2026-03-03T11")
    expect(page.locator(".verdict")).to_contain_text("far from the rest in time: 2 windows")


def test_names_and_categories_with_markup_stay_text(show):
    def hostile(frame, categories):
        renamed = frame.with_columns(pl.col("region").replace(["north", "south"], categories))
        return renamed.rename(dict(zip(["age", "income", "region"], HOSTILE, strict=False)))

    monitor = streamdrift.fit(
        hostile(loans.reference(), HOSTILE[2:]),
        numeric=HOSTILE[:2],
        categorical=HOSTILE[2:3],
        rows=2_000,
    )
    after = loans.applications(48, 10, flipped=range(99))
    page = show(monitor.backtest(hostile(after, [HOSTILE[3], HOSTILE[0]])))

    assert page.locator("#feature option").all_text_contents() == HOSTILE[:3]
    labels = page.locator("#features .ytick text").all_text_contents()
    assert {HOSTILE[1], HOSTILE[2]} < set(labels)
    for link in page.locator("#window-findings a").all():
        link.click()
    page.select_option("#feature", label=HOSTILE[2])
    expect(page.locator("#distribution")).to_contain_text(HOSTILE[3])
    page.locator("#distribution .bars .point").first.hover(force=True)
    expect(page.locator("#distribution .hoverlayer")).to_contain_text(HOSTILE[2])
    page.locator("#features .nsewdrag").hover(position={"x": 50, "y": 10}, force=True)
    expect(page.locator("#features .hoverlayer")).to_contain_text(labels[0])
    expect(page.locator("#story")).to_contain_text(HOSTILE[0])
    assert not page.locator("main img, main b, svg a").count()


def test_500_features_begin_with_those_that_moved(visit, tmp_path):  # noqa: F811
    write_report(noisy_timeline(500, 20), tmp_path / "report.html")
    page = visit(tmp_path / "report.html")
    labels = page.locator("#features .ytick text")
    assert set(labels.all_text_contents()[:3]) == {"feature_497", "feature_498", "feature_499"}
    assert labels.count() == 12
    page.click("text=Show all 500 features")
    expect(labels).to_have_count(500)


def test_10_000_windows_of_100_features_stay_under_15_mb(visit, tmp_path):  # noqa: F811
    timeline = noisy_timeline(100, 10_000)
    write_report(timeline, tmp_path / "report.html")
    assert (tmp_path / "report.html").stat().st_size < 15_000_000

    page = visit(tmp_path / "report.html")
    page.select_option("#feature", label="feature_42")
    page.fill("#window", "7777")
    expect(page.locator("#window-name")).to_have_text("Window 7777")
    shares = timeline.points[7777].counts[timeline.bins[42]] / 1_000
    assert trace(page, "distribution", 1)["customdata"] == pytest.approx(shares, abs=0.005)
