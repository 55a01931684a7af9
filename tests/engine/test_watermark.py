import numpy as np

from streamdrift.windows.watermark import AFTER_ALL, Watermark


def test_one_stray_does_not_keep_a_watermark_where_wrong_clocks_took_it():
    watermark, times = Watermark(), np.arange(300)
    times[100:200] += 10_000
    times[290] += 10_000
    watermark.observe(times, AFTER_ALL)
    assert (watermark.time, watermark.peak) == (298, 10_197)
