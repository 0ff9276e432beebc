"""The parts that the engine lends to the host of another engine."""

from stepwire import hosting
from stepwire.json_schemas import schema_of_type


def test_every_listed_name_is_there():
    assert set(hosting.__all__) <= set(vars(hosting))


def test_a_sized_cache_forgets_the_oldest_and_refuses_what_is_too_large():
    cache = hosting.SizedCache(10)
    for key, size in {"a": 4, "b": 4, "c": 4, "huge": 11}.items():
        cache.put(key, key.upper(), size)
    assert [cache.get(key) for key in ("a", "b", "c", "huge")] == [None, "B", "C", None]
    cache.clear()
    cache.put("whole", "WHOLE", 10)
    assert list(cache) == ["whole"]


def test_a_type_that_has_no_schema_allows_anything():
    class Opaque:
        pass

    assert schema_of_type(Opaque) == {}
