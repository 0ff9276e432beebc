from stepwire_server.dispatch.cluster.notifications import Notification


def test_a_notification_is_split_into_payloads_that_postgresql_accepts():
    topics = [f'owner/{number}\n"{"語" * (number % 90)}' for number in range(1000)]
    streams = [f"{number:036}" for number in range(500)]
    payloads = Notification("f" * 32, True, [*topics, "too long" * 1000], streams).encoded()
    assert max(len(payload.encode()) for payload in payloads) < 8000
    heard = [Notification.decoded(payload) for payload in payloads]
    assert [topic for part in heard for topic in part.topics] == topics
    assert [run_id for part in heard for run_id in part.streams] == streams
