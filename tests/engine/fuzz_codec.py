"""Fuzzes the codec's reader: damaged bytes give a value or a `CodecError`, and soon.

    pip install atheris
    python -m tests.engine.fuzz_codec CORPUS_FOLDER -max_total_time=600

Other arguments are libFuzzer's. It stops at the first input that breaks the rule, and saves it.
"""

import random
import sys
import warnings
from contextlib import suppress
from pathlib import Path

import atheris
import msgpack

with atheris.instrument_imports(include=["stepwire"]):
    from stepwire.codec import decode, encode, objects, standard  # noqa: F401
    from stepwire.codec.libraries import dateutil, numpy, pandas  # noqa: F401

from stepwire import CodecError
from tests.engine.sample_values import SAMPLES
from tests.engine.test_codec import VALUES

LIMITS = ["-timeout=10", "-rss_limit_mb=1024", "-max_len=16384"]
HOSTILE = [range(10**9), 10**9, -1, 2**62, "1e999999999", "U99999999", [10**9], float("inf")]
SEEDS = [encode(value) for value in (*VALUES, *SAMPLES, *HOSTILE)]


def read(data):
    with suppress(CodecError):
        decode(data)


def opened(data):
    """The lines of a value's table, and its body as msgpack's own types."""
    end = 5 + int.from_bytes(data[1:5]) if data[0] == 0xC1 else 0
    body = msgpack.unpackb(data[end:], strict_map_key=False, unicode_errors="surrogatepass")
    return data[5:end].splitlines(keepends=True), [body]


def places(items):
    for at, item in enumerate(items):
        yield items, at
        if type(item) is list:
            yield from places(item)


def mutate(data, max_size, seed):
    """Mutate bytes, or graft a part of another value, which gets past msgpack to the readers."""
    rng = random.Random(seed)
    if rng.random() < 0.5:
        with suppress(Exception):
            donor = rng.choice(SEEDS if rng.random() < 0.6 else SEEDS[-len(HOSTILE) :])
            (lines, body), (more_lines, graft) = opened(data), opened(donor)
            (holder, at), (source, part) = (rng.choice([*places(tree)]) for tree in (body, graft))
            holder[at] = source[part]
            table = b"".join(sorted({*lines, *more_lines}))
            packed = msgpack.packb(body[0], unicode_errors="surrogatepass")
            return (b"\xc1" + len(table).to_bytes(4) + table + packed)[:max_size]
    return atheris.Mutate(data, max_size)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    corpus = Path(sys.argv[1])
    corpus.mkdir(exist_ok=True)
    for number, data in enumerate(SEEDS):
        (corpus / f"seed-{number}").write_bytes(data)
    atheris.Setup([sys.argv[0], *LIMITS, *sys.argv[1:]], read, custom_mutator=mutate)
    atheris.Fuzz()
