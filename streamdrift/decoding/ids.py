"""The value rule for ids: one text for each, so that 17, 17.0 and "17" are the same id."""

from hashlib import blake2b

import polars as pl

from streamdrift.decoding.columns import Column, as_text, nulls, split_by_type

MAX_ID_LENGTH = 256

_DIGEST_BYTES = 16
# pandas writes 17 as 17.0 in a column that has a missing value.
_WHOLE_NUMBER = r"^(-?(?:0|[1-9][0-9]*))\.0+$"


def read_ids(column: Column) -> pl.Series:
    """Return each row's id as text. It is null where it is missing, blank, a list or an object."""
    ids = nulls(len(column), pl.String)
    for positions, series in split_by_type(column):
        if isinstance(positions, slice):
            return _texts(series)
        ids.scatter(positions, _texts(series))
    return ids


def _texts(series: pl.Series) -> pl.Series:
    if series.dtype.is_integer():
        return series.cast(pl.String).alias("")
    if series.dtype.is_float():
        return _float_texts(series)
    if (texts := as_text(series)) is None:
        return nulls(len(series), pl.String)
    text = pl.first().str.strip_chars().str.replace(_WHOLE_NUMBER, "$1")
    texts = texts.to_frame("id").select(pl.when(text != "").then(text)).to_series().alias("")
    too_long = (texts.str.len_chars() > MAX_ID_LENGTH).arg_true()
    return texts.scatter(too_long, list(map(_shortened, texts[too_long])))


def _float_texts(series: pl.Series) -> pl.Series:
    """Write whole numbers out in full, since a float's own text may have an exponent."""
    number = pl.first()
    text = (
        pl.when(number == number.floor())
        .then(number.cast(pl.Int128, strict=False).cast(pl.String))
        .when(number.is_finite())
        .then(number.cast(pl.String))
    )
    return series.to_frame("id").select(text).to_series().alias("")


def _shortened(text: str) -> str:
    """End a long id with a hash of all of it, so that two ids with one prefix stay apart."""
    digest = blake2b(text.encode(), digest_size=_DIGEST_BYTES).hexdigest()
    return text[: MAX_ID_LENGTH - len(digest)] + digest
