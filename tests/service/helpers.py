from concurrent.futures import ThreadPoolExecutor
from itertools import takewhile
from threading import Barrier


def refusal(response):
    """The status and code of a problem."""
    assert response.headers["content-type"] == "application/problem+json", response.text
    return response.status_code, response.json()["code"]


def payloads(frames, mode):
    return [frame.data["payload"] for frame in frames if frame.event == mode]


def read_until(frames, payload):
    """The frames before the one with this payload."""
    return list(takewhile(lambda frame: frame.data.get("payload") != payload, frames))


def at_once(count, act):
    """The results of `act(index)`, called on so many threads at the same moment."""
    start = Barrier(count)

    def wait_and_act(index):
        start.wait()
        return act(index)

    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(wait_and_act, range(count)))
