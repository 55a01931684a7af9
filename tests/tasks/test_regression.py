"""A regression's estimates and effects, in the target's own units."""

import numpy as np
import pytest

from tests.tasks.models import Fitted, known, served, watch

pytestmark = pytest.mark.filterwarnings("error")

REFERENCE, SHIFTED = served("regression", 0, 5_000), served("regression", 1, 5_000, shift=1)


@pytest.mark.parametrize("shift", [-1.5, 1.5])
def test_the_estimated_error_follows_rows_that_are_easier_or_harder(shift):
    performance = watch("regression").assess(served("regression", 1, 20_000, shift)).performance
    assert known(performance.estimated) == pytest.approx(known(performance.realized), rel=0.08)
    assert np.sign(performance.realized.mae - 4.2) == np.sign(shift)


@pytest.mark.parametrize(("scale", "offset"), [(1e-9, 0), (1e9, 0), (1, 1e7), (-1, 30)])
def test_the_scale_and_the_zero_of_the_target_change_only_the_units(scale, offset):
    def converted(columns):
        return columns | {role: columns[role] * scale + offset for role in ("prediction", "label")}

    usual = Fitted("regression", REFERENCE).assess(SHIFTED)
    found = Fitted("regression", converted(REFERENCE)).assess(converted(SHIFTED))
    assert found.shift.directional_effect / scale == pytest.approx(usual.shift.directional_effect)
    estimated = found.performance.estimated.mae / abs(scale)
    assert estimated == pytest.approx(usual.performance.estimated.mae, rel=0.02)
    assert found.severity == usual.severity
    assert [each.kind for each in found.findings] == [each.kind for each in usual.findings]


@pytest.mark.parametrize("role", ["prediction", "label"])
def test_either_output_alone_gives_the_effect_and_no_performance(role):
    fitted = Fitted("regression", {"x": REFERENCE["x"], role: REFERENCE[role]}, unit="min")
    result = fitted.assess(SHIFTED)
    assert result.shift.directional_effect == pytest.approx(10, abs=0.6)
    assert (result.performance.estimated, result.performance.realized) == (None, None)
    assert fitted.task.format_effect(4.2) == "+4.2 min"


@pytest.mark.parametrize("prediction", [REFERENCE["label"], np.zeros(5_000)], ids=["exact", "0"])
def test_a_perfect_or_a_constant_model_is_fitted(prediction):
    columns = REFERENCE | {"prediction": prediction}
    result = Fitted("regression", columns).assess(columns)
    estimated, realized = result.performance.estimated, result.performance.realized
    assert known(estimated) == pytest.approx(known(realized), rel=0.01, abs=1e-9)
    assert result.status == "ok"
