"""The report, in a real browser with no network."""

# ruff: noqa: F811

import html
import re
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import expect

import streamdrift
from benchmarks.report import noisy_timeline
from streamdrift.alerts.lifecycle import supersede, withdraw
from streamdrift.report import Timeline, write_report
from tests import firefox, loans
from tests.browser import LAPTOP, PHONE, chromium, fits_its_width, show, trace, visit  # noqa: F401

FIGURES = (
    *("reconstruction", "features", "magnitude", "effects"),
    *("outputs", "performance", "distribution"),
)

HOSTILE = [
    "<img src=x onerror=alert(1)>",
    "</script><b>bold</b>",
    "<a href='//x'>%{z}</a>",
    "$x^2$ &amp; {{ 7*7 }}",
]


def drawn(page):
    return [name for name in FIGURES if page.locator(f"#{name} .main-svg").first.is_visible()]


def hovered(page, across, down):
    """Return the tooltip of the heat map at these shares of its width and height."""
    cells = page.locator("#features .nsewdrag")
    box = cells.bounding_box()
    cells.hover(position={"x": box["width"] * across, "y": box["height"] * down}, force=True)
    return page.locator("#features .hovertext").text_content()


def timeline_of(monitor, events):
    timeline = Timeline(monitor.settings, monitor.reference)
    for event in events:
        timeline.add(event)
    return timeline


def test_the_verdict_and_findings_are_plain_text_before_any_script(backtest, tmp_path):
    backtest.report(tmp_path / "report.html")
    text = html.unescape((tmp_path / "report.html").read_text().split("<script")[0])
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
    page.locator(".incident a", has_text="flipped").first.click()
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
    zoomed = page.evaluate(ranges)
    page.reload()
    page.wait_for_selector("body[data-ready]")
    assert page.evaluate(ranges) == zoomed
    page.locator("#performance").scroll_into_view_if_needed()
    page.click("#zoom-out")
    expect(page.locator("#zoom-out")).to_be_hidden()
    expect(page.locator("#performance")).to_be_in_viewport()
    assert page.evaluate(ranges) == whole


def test_figures_follow_the_windows_width(show, backtest):
    page = show(backtest)
    page.set_viewport_size(PHONE["viewport"])
    for name in FIGURES:
        expect(page.locator(f"#{name} .main-svg").first).to_have_attribute("width", "358")
    assert fits_its_width(page)


def test_one_window_is_given_in_numbers(show, monitor):
    page = show(monitor.backtest(loans.applications(48, 1)))
    expect(page.locator("h1")).to_have_text("No drift in 1 window")
    assert drawn(page) == ["features", "distribution"]
    expect(page.locator("#window-facts")).to_contain_text(re.compile(r"error \(band\)[\d.]+ \("))
    assert not page.locator(".incident").count()


def test_windows_too_small_to_judge_are_not_called_calm(show, monitor):
    page = show(monitor.backtest(loans.applications(48, 3, per_hour=8)))
    expect(page.locator("h1")).to_have_text("Too few rows to judge")
    expect(page.locator(".lede")).to_contain_text("needs 30 distinct rows, and they had about 8")
    expect(page.locator("#window-caveats")).to_contain_text("8 rows, and a verdict needs 30")
    expect(page.locator("#distribution")).not_to_contain_text("Effect on the target")
    assert trace(page, "volume", 0)["y"] == [8, 8, 8]


def test_rows_without_times_or_scores_and_with_nulls(show):
    monitor = streamdrift.fit(loans.reference(), numeric=["age", "income"], rows=500)
    fault = streamdrift.Fault("nulls", "age", at="window:5")
    page = show(monitor.backtest(loans.applications(48, 10), fault=fault))
    assert drawn(page) == ["reconstruction", "features", "magnitude", "distribution"]
    expect(page.locator(".fault")).to_contain_text("Caught after 1 window (500 rows)")
    page.locator(".incident a").first.click()
    expect(page.locator("#window-name")).to_have_text("Window 5")
    expect(page.locator("#feature-facts")).to_contain_text("100.0% missing")
    expect(page.locator("#distribution-notes")).to_have_text(
        "Every value is missing in this window."
    )
    lost = trace(page, "features", 1)
    assert lost["z"][0][5] == 1 >= lost["zmax"]
    assert hovered(page, 7.5 / 8, 1 / 4).endswith("100.0% missing, flagged")


def test_the_address_holds_the_view_and_back_returns_to_the_last(show, backtest):
    page = show(backtest)
    name, feature = page.locator("#window-name"), page.locator("#feature option:checked")
    first = name.text_content()
    page.fill("#window", "10")
    page.select_option("#feature", label="region")
    assert page.url.endswith("#window=2026-03-03T10:00&feature=region")
    page.reload()
    expect(name).to_have_text("2026-03-03 10:00")
    expect(feature).to_have_text("region")
    expect(page.locator("#closeup h2")).to_be_in_viewport()
    page.go_back()
    expect(feature).not_to_have_text("region")
    page.go_back()
    expect(name).to_have_text(first)
    page.goto(page.url + "#window=1999-01-01&feature=<b>&segment=none&finding=99")
    expect(page.locator("#window-caveats")).to_contain_text("1999-01-01, is not on this page")


def test_the_keyboard_keeps_its_place(show, backtest):
    page = show(backtest)
    page.locator(".incident a", has_text="flipped").first.press("Enter")
    expect(page.locator("#closeup h2")).to_be_focused()
    expect(page.locator("#window-name")).to_have_text("2026-03-04 16:00")
    last = page.locator("#window-findings a").last
    last.press("Enter")
    expect(last).to_have_attribute("aria-current", "true")
    expect(last).to_be_focused()
    page.fill("#window", "1")
    page.press("#previous", "Enter")
    expect(page.locator("#previous")).to_be_disabled()
    expect(page.locator("#previous")).to_be_focused()


def test_a_window_gives_each_features_effect_and_the_margins(show, backtest):
    page, result = show(backtest), backtest.results[30]
    page.fill("#window", "30")
    expect(page.locator("#window-message")).to_have_text(result.shift.message)
    facts = page.locator("#window-facts")
    effect = 100 * result.features["income"].directional_effect
    expect(page.locator("#window-effects")).to_contain_text(f"Effect of income{effect:.1f}")
    expect(facts).to_contain_text(f"±{100 * result.shift.target_margin:.1f}")
    expect(facts).to_contain_text(f"Mean score{result.score.mean:.1%}")


def test_an_injected_fault_is_opened_on_and_values_beyond_the_range_show_as_such(show, monitor):
    fault = streamdrift.Fault(
        "scale", "age", by=60, at="2026-03-03T04:00", until="2026-03-03T05:00"
    )
    tried = monitor.backtest(loans.applications(48, 12, richer=[56, 57]), fault=fault)
    page, age = show(tried), tried.results[4].features["age"]
    expect(page.locator("#window-name")).to_have_text("2026-03-03 04:00")
    expect(page.locator("#feature option:checked")).to_have_text("age")
    expect(page.locator("#magnitude")).to_contain_text("Injected fault")
    oldest = loans.reference()["age"].max()
    expect(page.locator("#distribution")).to_contain_text(
        f"100% above {oldest}mean {age.mean:,.0f}"
    )
    assert not any(trace(page, "distribution", 1)["y"])
    assert "100% above" in tried.plot_distribution("age", 4).layout.annotations[-1].text
    page.click("#next")
    expect(page.locator("#distribution")).not_to_contain_text("above")
    page.click("text=See it up close")
    expect(page.locator("#window-name")).to_have_text("2026-03-03 04:00")


def test_segments_are_ranked_over_time_and_have_their_own_distributions(show):
    def served(first, hours):
        older = 10 * (pl.col("region") == "east")
        return loans.applications(first, hours).with_columns(pl.col("age") + older)

    settings = {"timestamp": "timestamp", "every": "2h", "segment_by": "region"}
    monitor = streamdrift.fit(served(0, 48), numeric=["age", "income"], **settings)
    frame = served(48, 8).with_columns(pl.col("income") + 25 * (pl.col("region") == "east"))
    canary = pl.when(pl.int_range(pl.len()) % 10 == 0).then(pl.lit("west")).otherwise("region")
    frame = frame.with_columns(region=canary)
    page = show(monitor.backtest(frame))
    assert page.locator("#segments .ytick text").first.text_content() == "east"
    expect(page.locator("#window-facts")).to_contain_text(re.compile("Drifting segments.*east"))
    expect(page.locator("#window-facts")).to_contain_text("New segmentswest")

    page.locator(".incident a", has_text="'east', income").first.click()
    expect(page.locator("#window-name")).to_have_text("2026-03-03 00:00")
    expect(page.locator("#segment option:checked")).to_have_text("region: east")
    edges = monitor.reference.profile().features["income"].edges
    for number, rows in enumerate([served(0, 48), frame[: 2 * loans.PER_HOUR]]):
        incomes = rows.filter(region="east")["income"]
        shares = np.histogram(incomes, edges)[0] / len(incomes)
        assert trace(page, "distribution", number)["customdata"] == pytest.approx(shares, abs=0.02)
    page.select_option("#segment", label="region: north")
    expect(page.locator("#distribution-notes")).to_contain_text("These are all the window's rows")


def test_long_names_can_be_told_apart_and_are_whole_on_hover(show):
    names = [
        f"customer.profile.aggregated.feature_{at:03}.rolling_mean.last_7_days" for at in range(15)
    ]
    frame = pl.DataFrame(np.random.default_rng(0).standard_normal((2_000, len(names))), names)
    page = show(streamdrift.fit(frame, numeric=names, rows=500).backtest(frame))
    labels = page.locator("#features .ytick text").all_text_contents()
    whole = page.locator("#features .ytick title").all_text_contents()
    assert sorted(whole) == names
    assert all(name.split("_")[1][:3] in label for name, label in zip(whole, labels, strict=True))
    assert hovered(page, 0.1, 0.5 / len(names)).startswith(whole[0])


def test_days_without_data_are_a_gap(show, monitor):
    later = loans.applications(156, 12, richer=range(156, 168))
    page = show(monitor.backtest(pl.concat([loans.applications(48, 12), later])))
    for figure in ("magnitude", "outputs", "performance"):
        assert trace(page, figure, 0)["y"].index(None) == 12
    widths = [cell.bounding_box()["width"] for cell in page.locator(".strip span").all()]
    assert np.divide(widths, sum(widths)) == pytest.approx([0.1, 0.8, 0.1], abs=0.01)
    expect(page.locator(".strip span").nth(1)).to_have_attribute("title", "No data")
    expect(page.locator(".verdict")).to_contain_text("no data for 4 d, up to 2026-03-07 12:00")


def test_incidents_have_a_total_an_order_a_history_and_a_reason_for_ending(show, monitor, backtest):
    def alert(incident, at, feature="age", **changes):
        finding = replace(
            backtest.alerts[0].findings[0], features=[feature], message=f"{feature} moved"
        )
        changes = {"severity": "warning", "findings": [finding], "features": [feature]} | changes
        window = backtest.results[at].window
        return replace(
            backtest.alerts[0], id=f"{incident}{at}", incident=incident, window=window, **changes
        )

    long = [
        alert("a", 1),
        alert("a", 3, "income", severity="critical"),
        alert("a", 5, state="resolved", summary="Over."),
        alert("a", 7),
    ]
    short = [alert(f"mild{at}", at) for at in range(12)]
    short += [withdraw(short[0], "Withdrawn: late rows.", 0), supersede(short[1])]
    short += [withdraw(each, "Accepted as the new normal by Ada.", 0) for each in short[2:12]]
    page = show(timeline_of(monitor, [*backtest.results[:24], *short, *long]))

    expect(page.locator("#incidents h2")).to_have_text("13 incidents")
    expect(page.locator("#incidents")).to_contain_text(
        "1 open at the end. The most severe come first"
    )
    assert [" ".join(text.split()) for text in page.locator(".open .step").all_inner_texts()] == [
        f"Fired 2026-03-03 01:00 warning age moved {long[0].shift.message}",
        "Turned critical 2026-03-03 03:00 critical income moved",
        "Resolved 2026-03-03 05:00 Over.",
        "Came back 2026-03-03 07:00 warning age moved",
    ]
    states = page.locator(".incident .state").all_text_contents()
    assert states[:4] == ["open", "withdrawn", "closed by a refit", "accepted"]


def test_a_window_says_what_its_verdict_rests_on(show, monitor, backtest):
    first, second, third = backtest.results[:3]
    stretch = replace(second.basis, windows=3, rows=36)
    events = [
        replace(first, baseline="accepted", coverage=0.4, duplicate_rate=0.5),
        replace(second, basis=stretch, window=replace(second.window, rows=12)),
        third,
    ]
    page = show(timeline_of(monitor, events))
    caveats = page.locator("#window-caveats")
    expect(page.locator(".verdict")).to_contain_text("accepted or rolling baseline: 1")
    expect(page.locator("#magnitude")).to_contain_text("New baseline")
    page.click("#previous")
    expect(caveats).to_contain_text("rests on the 36 rows of the last 3 windows")
    page.click("#previous")
    expect(caveats).to_contain_text(re.compile("covers 40% .*50.0% of the rows are duplicates"))
    expect(page.locator("#distribution-notes")).to_contain_text("not against the fitted reference")
    expect(page.locator("#distribution")).not_to_contain_text("Effect on the target")


def test_the_report_opens_in_firefox(backtest, tmp_path):
    backtest.report(tmp_path / "report.html")
    url = f"{(tmp_path / 'report.html').as_uri()}#window=2026-03-04T06:00&feature=income"
    shown = "[$('window-name').textContent, document.querySelectorAll('.js-plotly-plot').length]"
    assert firefox.evaluate(url, shown, tmp_path) == (["2026-03-04 06:00", len(FIGURES)], [])


def test_windows_years_away_do_not_squash_the_rest(show, monitor):
    strays = [loans.applications(hour, 1, per_hour=40) for hour in (100_000, 200_000)]
    page = show(monitor.backtest(pl.concat([loans.applications(48, 12), *strays])))
    start, end = page.evaluate("document.getElementById('magnitude').layout.xaxis.range")
    assert (start[:13], end[:13]) == ("2026-03-02T23", "2026-03-03T11")
    expect(page.locator("#story")).to_contain_text("far from the rest in time: 2 windows")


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
    expect(page.locator("#features .hoverlayer")).to_contain_text(
        page.locator("#features .ytick title").first.text_content()
    )
    expect(page.locator("#story")).to_contain_text(HOSTILE[0])
    assert not page.locator("main img, main b, svg a").count()


def test_500_features_begin_with_those_that_moved(visit, tmp_path):
    write_report(noisy_timeline(500, 20), tmp_path / "report.html")
    page = visit(tmp_path / "report.html")
    labels = page.locator("#features .ytick text")
    assert set(labels.all_text_contents()[:3]) == {"feature_497", "feature_498", "feature_499"}
    assert labels.count() == 12
    page.click("text=Show all 500 features")
    expect(labels).to_have_count(500)


def test_10_000_windows_of_100_features_stay_under_15_mb(visit, tmp_path):
    timeline = noisy_timeline(100, 10_000)
    write_report(timeline, tmp_path / "report.html")
    assert (tmp_path / "report.html").stat().st_size < 15_000_000

    page = visit(tmp_path / "report.html")
    page.select_option("#feature", label="feature_42")
    page.fill("#window", "7777")
    expect(page.locator("#window-name")).to_have_text("Window 7777")
    shares = timeline.points[7777].counts[timeline.bins[42]] / 1_000
    assert trace(page, "distribution", 1)["customdata"] == pytest.approx(shares, abs=0.005)
