import pytest

from tests.support.repo import Repo


@pytest.fixture
def repo(tmp_path):
    made = Repo(tmp_path)
    yield made
    made.close()
