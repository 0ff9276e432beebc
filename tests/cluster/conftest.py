from contextlib import closing

import pytest

from tests.cluster.support import Cluster
from tests.support.gates import Gates


@pytest.fixture
def gates():
    with closing(Gates()) as running:
        yield running


@pytest.fixture
def cluster(tmp_path, postgres):
    with Cluster(tmp_path, postgres) as members:
        yield members
    members.assert_nothing_went_wrong()
