from unittest.mock import MagicMock

from langgraph.pregel.remote import RemoteGraph

from stepwire_server.graphs.converted import User


def test_a_remote_graph_does_not_send_the_callers_claims():
    client = MagicMock()
    configurable = {"langgraph_auth_user": User(identity="one", email="one@example.com"), "size": 1}
    RemoteGraph("remote", sync_client=client).invoke({}, {"configurable": configurable})
    sent = client.runs.stream.call_args.kwargs["config"]["configurable"]
    assert sent == {"size": 1}
