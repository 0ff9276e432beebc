"""What a node says reaches the server's output once, with its run's id."""


def test_prints_logs_and_tracebacks_name_their_run(start_server, config):
    server = start_server(config=config)
    run = server.run("talking", {})
    server.stop()
    lines = server.log.splitlines()
    for text in ("printed in parts", "printed on a thread", "INFO logged", "failed."):
        (line,) = (line for line in lines if text in line)
        assert f"[run_id={run['run_id']}" in line
    assert lines.count('{"printed": "as JSON"}') == 1
    assert server.log.count("ValueError: raised") == server.log.count("in say_things") == 1


def test_what_was_printed_before_a_crash_is_not_lost(start_server, config):
    server = start_server(config=config, max_crashes=1)
    assert server.run("talking", {"value": "die"})["error"]["type"] == "RunCrashed"
    server.stop()
    assert server.log.count("printed in parts") == 1
