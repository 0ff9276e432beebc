from stepwire_server.cluster.news import News


def test_news_is_split_into_notifications_that_postgresql_accepts():
    topics = [f'owner/{number}\n"{"語" * (number % 90)}' for number in range(1000)]
    payloads = News("f" * 32, True, [*topics, "too long" * 1000]).encoded()
    assert max(len(payload.encode()) for payload in payloads) < 8000
    assert [topic for payload in payloads for topic in News.decoded(payload).topics] == topics
