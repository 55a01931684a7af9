"""The join alone: which label each prediction gets, whatever the order, and what it forgets."""

import numpy as np
import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st

from streamdrift.config import LateLabels, Windowing
from streamdrift.config.base import DAY, HOUR
from streamdrift.labels.join import LabelJoin
from streamdrift.labels.keys import in_sample, keys_of
from streamdrift.labels.rows import PredictionRows
from streamdrift.labels.store import LabelRows
from streamdrift.labels.tracker import MIN_LABELLED, pool_windows

MS_AN_HOUR = 3_600_000


def keys(ids):
    return keys_of(pl.Series(np.asarray(ids)).cast(pl.String))


def new_join(**labels):
    return LabelJoin(LateLabels(**labels), Windowing(every="1h"), np.float64)


def predict(join, ids, hours, now=0):
    hours = np.broadcast_to(hours, len(ids))
    values = np.asarray(ids, float), np.zeros((len(ids), 1), np.float32)
    rows = PredictionRows(hours * HOUR, keys(ids), hours * MS_AN_HOUR, *values)
    join.count_rows(*join.tally(rows.place), now)
    join.add_predictions(rows, now)


def label(join, ids, hours, values, partition=0):
    hours, values = (np.broadcast_to(each, len(ids)) for each in (hours, values))
    join.add_labels(LabelRows.of(keys(ids), hours * MS_AN_HOUR, partition, values.astype(float)))


def labels_by_window(join):
    return {
        window.number: sorted(
            (int(id), value)
            for id, value in zip(window.records["first"], window.labels, strict=True)
            if value == value
        )
        for window in join.changes()
    }


def test_keys_never_change_and_tell_ids_apart():
    ids = pl.Series(["17", "a-rather-long-id-of-several-words", "é", None])
    assert keys_of(ids).tolist() == [
        5292575856031735994,
        14335951087244472900,
        8218239303269144747,
        0,
    ]
    alike = ["a", "a\0", "12345678", "1234567812345678", "abcdefgh12345678", "12345678abcdefgh"]
    many = keys_of(pl.Series([*alike, *map(str, range(200_000))]))
    assert len(set(many.tolist())) == len(many)
    assert abs(in_sample(many, 3).mean() - 1 / 8) < 0.003


small = st.integers(0, 5)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(small, small), min_size=1, max_size=8),
    st.lists(st.lists(st.tuples(small, st.integers(-4, 9)), max_size=8), min_size=2, max_size=2),
    st.randoms(use_true_random=True),
)
def test_a_row_has_its_ids_last_label_in_time_whatever_the_order(rows, partitions, random):
    """A label's value here is its place in the order of partitions, and within each."""
    numbered = [
        [(id, hour, 100 * partition + at, partition) for at, (id, hour) in enumerate(labels)]
        for partition, labels in enumerate(partitions)
    ]
    expected = {hour: [] for _, hour in rows}
    for id, hour in sorted(rows):
        own = [
            (known, value)
            for other, known, value, _ in numbered[0] + numbered[1]
            if other == id and abs(known - hour) <= 2
        ]
        expected[hour] += [(id, max(own)[1])] if own else []

    join, found, queues = new_join(within="2h"), {}, [list(rows), *numbered]
    while any(queues):
        id, *rest = random.choice([queue for queue in queues if queue]).pop(0)
        (predict if len(rest) == 1 else label)(join, [id], *rest)
        if random.random() < 0.3:
            found |= labels_by_window(join)
    assert found | labels_by_window(join) == expected


def test_a_window_of_several_slabs_is_joined_whole():
    join, ids = new_join(), np.arange(150_000)
    predict(join, ids, ids // 140_000)
    label(join, ids[::-1], 5, ids[::-1])
    windows = list(join.changes())
    assert [(each.rows, each.matches) for each in windows] == [(140_000,) * 2, (10_000,) * 2]
    assert all((each.records["first"] == each.labels).all() for each in windows)


def test_only_the_windows_of_new_labels_are_looked_up_again():
    join = new_join()
    predict(join, np.arange(100), np.arange(100) // 10)
    assert len(labels_by_window(join)) == 10
    label(join, [35, 71, 999], 9, 1)
    assert labels_by_window(join) == {3: [(35, 1)], 7: [(71, 1)]}


def test_all_is_forgotten_in_the_end_and_nothing_sooner():
    join = new_join(within="10d")
    label(join, [1, 2], 0, 1)  # The first comes nine days before its row, and the second has none.
    for day in range(19):
        join.expire(day * DAY)
        if day == 9:
            predict(join, [1], 24 * 9, now=day * DAY)
    assert (labels_by_window(join), len(join.labels)) == ({24 * 9: [(1, 1)]}, 1)
    for day in range(19, 26):
        join.expire(day * DAY)
    assert join.nbytes == 0
    predict(join, [3], 24 * 9, now=26 * DAY)
    assert labels_by_window(join) == {}


def test_a_stray_future_time_closes_no_other_window():
    join = new_join(within="1d")
    predict(join, [1], 10**6)
    join.expire(5 * DAY)
    predict(join, [2], 24 * 5, now=5 * DAY)
    assert 24 * 5 in join


def test_past_its_memory_the_join_keeps_the_same_sample_of_both_sides_and_recovers():
    join, ids = new_join(within="1d", memory_mb=1), np.arange(60_000)
    for part in np.split(ids, 6):
        label(join, part, 0, part)
        predict(join, part, 0)
    (window,) = join.changes()
    assert join.nbytes <= 10**6
    assert (window.rows, window.halvings) == (60_000, 2)
    assert (window.labels == ids[in_sample(keys(ids), 2)]).all()

    for day in range(8):
        join.expire(day * DAY // 2)
    predict(join, ids[:1_000], 24 * 4, now=4 * DAY)
    assert [(each.halvings, len(each.records)) for each in join.changes()] == [(0, 1_000)]


def test_a_window_for_each_row_stays_within_the_memory():
    join, ids = new_join(memory_mb=1), np.arange(5_000)
    predict(join, ids, ids)
    assert join.nbytes <= 10**6
    assert 500 < join.waiting < 5_000


def test_thin_windows_are_pooled_with_their_neighbours():
    third = MIN_LABELLED // 3 + 1
    pools = list(pool_windows(dict.fromkeys([0, 1, 2, 3, 4, 6, 9, 20], third)))
    assert pools == [(0, 1, 2, 3), (4, 6, 9)]
