"""Model servers' batches. No message may change its neighbour's rows, or stop `init`."""

import json
from contextlib import suppress

import atheris

from fuzz.harness import check_accounted_for, run

with atheris.instrument_imports(include=["streamdrift"]):
    from streamdrift.config.input import Input
    from streamdrift.decoding import Decoder
    from streamdrift.errors import InputError
    from streamdrift.files.proposal.sampling import sample_events

TENSORS = [
    {"name": "x", "shape": [2, 1], "datatype": "FP64", "data": [1.5, 1.5]},
    {"name": "v", "shape": [-1, 2], "datatype": "FP64", "data": [[1, 2], [3, 4]]},
    {"name": "m", "shape": [2], "datatype": "BYTES", "data": ["a", "a"]},
]
SEEDS = [
    {"inputs": TENSORS, "outputs": [TENSORS[0], TENSORS[1] | {"name": "v.1"}]},
    {"request": {"instances": [{"x": 1, "v": [1]}]}, "response": {"predictions": [[0.5, 0.5]]}},
    {"m": "a", "instances": [[[1], [2]], [[3], [4]]], "y": [0, 1]},
    {"inputs": {"x": [1, 2], "v": [[1], [2]]}, "outputs": [0.1, 0.2]},
    {"data": {"names": ["x", "m"], "ndarray": [[1, "a"]]}, "meta": {}},
    {"data": {"names": [], "tensor": {"shape": [1, 2], "values": [1, 2]}}},
    {"dataframe_split": {"columns": ["x", 1], "data": [[1, 2]]}},
    {"x": [1, 2], "m": ["a", "b"]},
]
FEATURES = ("x", "v[0]", "v.1[1]", "instances[1]", "[1]")
DECODERS = [
    Decoder(Input(numeric=FEATURES, categorical=("m",), score="predictions[1]", label="y")),
    Decoder(Input(numeric=("x",), score="response_x", rows="inputs", where={"m": "a"})),
    Decoder(Input(numeric=("x",), embeddings=("v", "instances"))),
    Decoder(Input(numeric=("inputs[0].data[0]",))),
]
GOOD = json.dumps({"inputs": TENSORS}).encode()


def check(data: bytes) -> None:
    for decoder in DECODERS:
        decoded = decoder.decode(values := [data, GOOD])
        check_accounted_for(decoded, values)
        assert decoded.origin.tolist()[-2:] == [1, 1]
        assert decoded.batch.numeric[0, -2:].tolist() == [1.5, 1.5]
    with suppress(InputError):
        sample_events([data], {})


if __name__ == "__main__":
    run(check, (json.dumps(seed).encode() for seed in SEEDS))
