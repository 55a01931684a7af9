import pytest

from tests import schemas


@pytest.mark.parametrize("kind", schemas.FILES)
def test_the_published_schema_is_current(kind):
    published = schemas.path(kind).read_text(encoding="utf-8")
    assert published == schemas.current(kind), "Run: python -m tests.schemas"
