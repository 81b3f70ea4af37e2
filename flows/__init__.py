"""Prefect flows: the order of the stages, fan-out and UI artifacts."""
