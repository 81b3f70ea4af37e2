import os

import pytest

from tests.release import hub_stand_in
from tests.release.hub_stand_in import TOKEN


@pytest.fixture
def hub(monkeypatch):
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    with hub_stand_in.serving(int(os.environ["HF_ENDPOINT"].rpartition(":")[2])) as served:
        yield served
