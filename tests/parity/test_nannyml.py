"""With NannyML's recipe, the command line gives NannyML 0.13.1's answers on real data."""

import functools
import json

import polars as pl
import pytest
import yaml

from tests.commands import streamdrift

every_data_set = pytest.mark.parametrize("name", ["census", "flights", "bike_sharing"])


@pytest.fixture(scope="module")
def compared(datasets, tmp_path_factory):
    """A function from a data set's name to NannyML's answers, with ours in columns beside them."""

    @functools.cache
    def compare(name):
        folder = datasets / name
        settings = json.loads((folder / "settings.json").read_text())
        source = {key: settings[key] for key in ("numeric", "categorical")}
        if name == "census":
            source |= {"score": "y_pred_proba", "prediction": "y_pred", "label": "y_true"}
        monitor = tmp_path_factory.mktemp(name) / "monitor.yaml"
        recipe = {"reconstruction": {"encoding": "standard"}, "thresholds": {"rule": "three_sigma"}}
        window = {"rows": settings["window_rows"]}
        monitor.write_text(
            yaml.safe_dump({"name": name, "input": source, "window": window} | recipe)
        )
        streamdrift("fit", monitor, folder / "reference.csv.gz")

        results = {}
        for period in ("reference", "analysis"):
            lines = streamdrift("replay", monitor, folder / f"{period}.csv.gz", "--json").stdout
            results[period] = [json.loads(line) for line in lines.splitlines()]
        answers = pl.read_csv(folder / "nannyml.csv", infer_schema_length=None)
        reference = pl.read_csv(folder / "reference.csv.gz", columns=settings["numeric"])
        return [
            answer
            | {
                "ours": _measure(results[answer["period"]][answer["window"]], answer),
                "deviation": (
                    reference[answer["feature"]].std()
                    if answer["feature"] in settings["numeric"]
                    else None
                ),
            }
            for answer in answers.to_dicts()
        ]

    return compare


def _measure(result, answer):
    metric = answer["metric"]
    if answer["feature"]:
        return result["features"][answer["feature"]][metric]
    if metric == "reconstruction_error":
        return result[metric]
    source, _, metric = metric.partition("_")
    return result["performance"][source][metric]


def _of(answers, *metrics):
    chosen = [answer for answer in answers if answer["metric"].startswith(metrics)]
    assert chosen
    return chosen


@every_data_set
def test_reconstruction_error_its_band_and_its_alerts_are_equal(compared, name):
    for answer in _of(compared(name), "reconstruction_error"):
        expected = {key: answer[key] for key in ("value", "lower", "upper", "alert")}
        assert answer["ours"] == pytest.approx(expected, abs=1e-6), answer


@every_data_set
def test_distances_between_categories_are_equal(compared, name):
    for answer in _of(compared(name), "jensen_shannon", "hellinger"):
        if answer["deviation"] is None:
            assert answer["ours"] == pytest.approx(answer["value"], abs=1e-6), answer


@every_data_set
def test_kolmogorov_smirnov_is_within_a_hundredth_of_exact(compared, name):
    for answer in _of(compared(name), "kolmogorov_smirnov"):
        assert answer["ours"] == pytest.approx(answer["value"], abs=0.01), answer


@every_data_set
def test_wasserstein_is_within_two_percent_or_a_hundredth_of_a_deviation(compared, name):
    for answer in _of(compared(name), "wasserstein"):
        close = pytest.approx(answer["value"], rel=0.02, abs=0.01 * answer["deviation"])
        assert answer["ours"] == close, answer


@every_data_set
def test_chi2_and_l_infinity_are_equal_where_no_category_is_unseen(compared, name):
    for answer in _of(compared(name), "chi2", "l_infinity"):
        if answer["period"] == "reference":
            assert answer["ours"] == pytest.approx(answer["value"], abs=1e-6), answer


def test_estimated_performance_is_within_half_a_point(compared):
    for answer in _of(compared("census"), "estimated_"):
        assert answer["ours"] == pytest.approx(answer["value"], abs=0.005), answer


def test_realized_performance_is_equal_but_for_ties_within_a_cell_of_the_score(compared):
    for answer in _of(compared("census"), "realized_"):
        tolerance = 5e-4 if answer["metric"] == "realized_roc_auc" else 1e-9
        assert answer["ours"] == pytest.approx(answer["value"], abs=tolerance), answer
