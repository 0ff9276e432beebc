from stepwire_server.dispatch.cluster.news import News


def test_news_is_split_into_notifications_that_postgresql_accepts():
    topics = [f'owner/{number}\n"{"語" * (number % 90)}' for number in range(1000)]
    streams = [f"{number:036}" for number in range(500)]
    payloads = News("f" * 32, True, [*topics, "too long" * 1000], streams).encoded()
    assert max(len(payload.encode()) for payload in payloads) < 8000
    heard = [News.decoded(payload) for payload in payloads]
    assert [topic for news in heard for topic in news.topics] == topics
    assert [run_id for news in heard for run_id in news.streams] == streams
