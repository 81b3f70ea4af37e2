"""docs/operating.md tells people to import `register_automation` from here, so this path must keep working."""

from fidelbpe.server.automation import register_automation

__all__ = ["register_automation"]
