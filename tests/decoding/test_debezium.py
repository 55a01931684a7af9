from streamdrift.config import Input
from streamdrift.decoding import Decoder


def test_a_flattened_delete_is_skipped():
    values = [
        b'{"x": 1, "__deleted": "false"}',
        b'{"x": 2, "__deleted": "true"}',
        b'{"schema": {}, "payload": {"x": 3, "__deleted": true}}',
        b'{"x": 4}',
    ]
    decoded = Decoder(Input(numeric=("x",))).decode(values)
    assert decoded.batch.numeric.tolist() == [[1, 4]]
    assert decoded.skipped == [1, 2]
