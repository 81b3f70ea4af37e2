"""Settings that Prefect reads once, when it is imported. This module must not import it."""

import os
from urllib.parse import urlsplit

DEFAULTS = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
    "PREFECT_FLOWS_HEARTBEAT_FREQUENCY": "30",
}


def configure() -> None:
    for name, value in DEFAULTS.items():
        os.environ.setdefault(name, value)


def bypass_proxy(url: str) -> None:
    """A proxy can't reach a server on this machine's loopback. Other addresses still go through it."""
    server = urlsplit(url)
    if server.hostname in ("127.0.0.1", "localhost", "::1"):
        known = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
        address = server.netloc.rpartition("@")[2]
        os.environ["no_proxy"] = (
            known if known == "*" else ",".join(dict.fromkeys(filter(None, [*(known or "").split(","), address])))
        )
