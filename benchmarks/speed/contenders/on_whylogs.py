"""whylogs: a profile of each window, which it does not compare with anything."""

import whylogs as why

from benchmarks.speed.contenders.tables import compete, features, windows


def measure(table):
    for window in windows(table[features]):
        why.log(window).view()


compete(measure)
