"""Embeddings written as text: each line is a value."""

import atheris

from fuzz.harness import run

with atheris.instrument_imports(include=["streamdrift"]):
    import numpy as np

    from streamdrift.decoding.embeddings import read_embeddings

SEEDS = [b"[0.5, -1, 2e0]\n[ 0.5 -1.  2. ]\n{0,0,0}", b"0.5,1\nnull\n[1, ...]", b"[]\n(1e40, nan)"]


def check(data: bytes) -> None:
    texts = data.decode(errors="replace").split("\n")[:3]
    column = read_embeddings(list(texts))
    assert np.isfinite(column.vectors).all()
    for row, text in enumerate(texts):
        alone, among = read_embeddings([text]), column[row : row + 1]
        is_same = alone.dimensions == among.dimensions and alone.checksums() == among.checksums()
        assert is_same, f"The neighbours in {texts} changed a value's reading."


if __name__ == "__main__":
    run(check, SEEDS)
