import pytest


@pytest.fixture
def with_short_fits(monkeypatch):
    """Fitting takes most of a run's time, and a random model has nothing to learn. test_rows.py runs a whole fit."""
    monkeypatch.setattr("fidelbpe.weights.calibration._MAX_STEPS", 3)
