"""The Prefect flows, and what they show in the UI."""
