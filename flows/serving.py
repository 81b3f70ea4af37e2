"""The place from which docs/operating.md has people import this."""

from fidelbpe.server.automation import register_automation

__all__ = ["register_automation"]
