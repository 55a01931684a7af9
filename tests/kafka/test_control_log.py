"""Reading the accepts and mutes that a checkpoints topic holds."""

from streamdrift.kafka.controls import ControlLog
from streamdrift.records.controls import Mute
from tests.driver import make_monitor


class Table(dict):
    names, put = dict.keys, dict.__setitem__


def test_a_control_that_cannot_be_read_is_left_out_with_one_warning(caplog):
    table = Table({"shop/controls/a": b"{", "shop/controls/b": b'["snooze", "b"]'})
    controls = ControlLog(make_monitor(), table)
    controls.add(mute := Mute("c", 1, "ana", "", None, 2))
    assert controls.all() == [mute]
    assert controls.get("a") is None
    assert caplog.text.count("cannot be read") == 2
