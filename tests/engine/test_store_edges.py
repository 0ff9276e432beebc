"""What a store embeds, and the operations that it refuses."""

import pytest

from stepwire import InMemoryStore

DOCUMENT = {"title": "T", "parts": [{"text": "a"}, {"text": "b"}], "by": {"x": "X", "y": "Y"}}


def store_with(embed):
    return InMemoryStore(index={"dims": 1, "embed": embed})


@pytest.mark.parametrize(
    ("path", "texts"),
    [
        ("parts[*].text", ["a", "b"]),
        ("parts[-1].text", ["b"]),
        ("parts[2].text", []),
        ("{title,by.y}", ["T", "Y"]),
        ("title.deeper", []),
        ("absent", []),
    ],
)
def test_a_path_chooses_the_texts_to_embed(path, texts):
    embedded = []

    def embed(batch):
        embedded.extend(batch)
        return [[1.0]] * len(batch)

    store_with(embed).put(("a",), "key", DOCUMENT, index=[path])
    assert embedded == texts


def test_a_model_may_embed_a_query_unlike_a_document():
    class Model:
        def embed_documents(self, texts):
            return [[1.0]] * len(texts)

        def embed_query(self, text):
            return [-1.0]

    store = store_with(Model())
    store.put(("a",), "key", DOCUMENT)
    assert [item.score for item in store.search(("a",), query="q")] == [-1]


def test_a_blocking_call_refuses_an_async_embedder():
    async def embed(texts):
        return [[1.0]] * len(texts)

    with pytest.raises(TypeError, match="call aput"):
        store_with(embed).put(("a",), "key", DOCUMENT)


@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        (lambda store: store.put(("a",), "key", [1]), TypeError, "must be a dict"),
        (lambda store: store.batch(["get"]), TypeError, "can't run a str"),
        (lambda store: store.search(("a",), limit=-1), ValueError, "can't be negative"),
        (lambda _: store_with("a model's name"), TypeError, "must be a function"),
    ],
)
def test_a_mistake_is_named(call, error, text):
    with pytest.raises(error, match=text):
        call(InMemoryStore())
