"""What every registered task must do."""

from dataclasses import asdict
from operator import attrgetter

import numpy as np
import pytest

from streamdrift.errors import InputError
from streamdrift.reference import Reference
from streamdrift.sketches import Summary, SummaryStack
from streamdrift.tasks import TASKS
from tests.tasks.models import known, served, watch

pytestmark = [pytest.mark.filterwarnings("error"), pytest.mark.parametrize("name", TASKS)]

both = attrgetter("estimated", "realized")


def measure(name, *summaries, blind=()):
    task, parts = watch(name).reference.encoder.task, SummaryStack.of(summaries).parts
    return task.measure(watch(name).monitor.input, parts, [blind] * len(summaries))


def test_its_parts_add_and_survive_being_written(name):
    reference, batch = watch(name).reference, watch(name).batch(served(name, 1))
    pieces = (reference.summarize(batch[rows]) for rows in (slice(7), slice(7, 7), slice(7, None)))
    merged = Summary.total(Summary.from_bytes(piece.to_bytes()) for piece in pieces)
    whole = reference.summarize(batch)
    assert merged.parts.keys() == whole.parts.keys()
    for part, values in whole.parts.items():
        np.testing.assert_allclose(merged.parts[part], values, atol=1e-6)


def test_each_window_of_a_stack_is_measured_as_it_is_alone(name):
    windows = served(name, 1), served(name, 2, 0), served(name, 3, 50, shift=1)
    summaries = list(map(watch(name).summarize, windows))
    assert measure(name, *summaries) == [measure(name, each)[0] for each in summaries]


def test_without_rows_or_outputs_nothing_is_known(name):
    empty, full = (watch(name).summarize(served(name, 1, rows)) for rows in (0, 100))
    for outcome in (*measure(name, empty), *measure(name, full, blind=("score", "prediction"))):
        assert {outcome.target, *asdict(outcome.performance).values()} == {None}


def test_invalid_outputs_are_counted_and_cost_no_other_row(name):
    columns = served(name, 1)
    unreadable = {role: [[["?"]]] * 2_000 for role in columns if role != "x"}
    good, bad = map(watch(name).summarize, (columns, columns | unreadable))
    before, after = measure(name, good, good + bad)
    assert (after.performance, after.target) == (before.performance, before.target)
    assert {getattr(after, role).invalid_rate for role in unreadable} == {0.5}
    with pytest.raises(InputError, match="no usable value"):
        TASKS[name].validate(watch(name).monitor.input, watch(name).batch(columns | unreadable))


def test_estimates_are_near_what_the_labels_show(name):
    (outcome,) = measure(name, watch(name).summarize(served(name, 1, 20_000, shift=0.5)))
    estimated, realized = map(known, both(outcome.performance))
    assert estimated == pytest.approx(realized, rel=0.03)


@pytest.mark.parametrize("shift", [-1, 1])
def test_the_effect_follows_the_target_and_is_put_into_words(name, shift):
    reference = watch(name).reference
    task, assessment = reference.encoder.task, watch(name).assess(served(name, 1, shift=shift))
    usual, effect = (
        task.measure_reference(reference.baseline.totals).target,
        assessment.shift.directional_effect,
    )
    assert effect * shift > 0
    assert task.relative_effect(effect, usual) > task.relative_effect(effect / 2, usual) > 0
    assert task.describe_effect(usual, usual + effect)[1:] in assessment.shift.message
    assert assessment.features["x"].directional_effect == pytest.approx(effect, rel=0.1)
    assert task.describe_effect(usual, usual) is None


def test_a_stored_task_accumulates_as_the_fitted_one(name, tmp_path):
    watch(name).reference.save(tmp_path / "reference")
    batch = watch(name).batch(served(name, 1))
    loaded = Reference.load(tmp_path / "reference").summarize(batch)
    assert loaded.to_bytes() == watch(name).reference.summarize(batch).to_bytes()


def test_kept_rows_and_their_labels_give_the_windows_performance(name):
    columns, task, encoder = served(name, 1), watch(name).task, watch(name).reference.encoder
    batch = task.screen(watch(name).batch(columns))[0]
    kept = task.keep(batch, encoder.binning.place(batch).bins)
    labels = task.read_labels(columns["label"].tolist())
    counts = task.count(kept[:, :50], labels[:50]) + task.count(kept[:, 50:], labels[50:])
    (late,), (prompt,) = (
        task.measure_outcomes(counts[None]),
        measure(name, watch(name).summarize(columns)),
    )
    for found, expected in zip(both(late.performance), both(prompt.performance), strict=True):
        assert known(found) == pytest.approx(known(expected))
    for losses, metrics in zip(
        task.losses(kept, labels)[::-1], both(prompt.performance), strict=True
    ):
        assert losses.mean() == pytest.approx(metrics.mae or 1 - metrics.accuracy)
