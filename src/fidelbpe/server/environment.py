"""The environment variables for Prefect. It reads its own once, when it is imported, so this must not import it."""

import os
from urllib.parse import urlsplit

DEFAULTS = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
    "PREFECT_FLOWS_HEARTBEAT_FREQUENCY": "30",
}
_LOOPBACK_HOSTS = ("127.0.0.1", "localhost", "::1")


def configure() -> None:
    """Call this before importing Prefect. A variable that the user has set stays as it is."""
    for name, value in DEFAULTS.items():
        os.environ.setdefault(name, value)


def bypass_proxy(url: str) -> None:
    """Add the server to `no_proxy` if it is on this machine's loopback, which a proxy can't reach."""
    server = urlsplit(url)
    if server.hostname not in _LOOPBACK_HOSTS:
        return

    no_proxy = os.environ.get("no_proxy") or os.environ.get("NO_PROXY", "")
    addresses = [address for address in no_proxy.split(",") if address]
    host_and_port = server.netloc.split("@")[-1]  # Without any USER:PASSWORD@ before it.
    # A lone "*" stands for every address already, and would no longer do so with another beside it.
    if no_proxy != "*" and host_and_port not in addresses:
        addresses.append(host_and_port)
    os.environ["no_proxy"] = ",".join(addresses)
