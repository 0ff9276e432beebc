from functools import partial

import pytest

from tests.executors.helpers import write_config


@pytest.fixture
def config(tmp_path):
    return write_config(tmp_path)


@pytest.fixture
def own_server(start_server, new_database, config):
    """Starts a server that the test may kill, on each kind of database."""
    return partial(start_server, new_database(), config=config)
