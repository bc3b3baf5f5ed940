"""By which addresses a client may reach a server."""

import ipaddress
import os
import socket

import psutil

_FAMILIES = {
    "": [socket.AF_INET],
    "0.0.0.0": [socket.AF_INET],
    "::": [socket.AF_INET, socket.AF_INET6],
}


def reachable_at(host: str) -> list[str]:
    """For a server that listens on `host`, the likeliest first.

    They are numbers, since a host's own name often means nothing on other machines.
    """
    if host not in _FAMILIES:
        return [host]
    running = {name for name, state in psutil.net_if_stats().items() if state.isup}
    found = [
        ipaddress.ip_address(x.address)
        for family in _FAMILIES[host]
        for name, addresses in psutil.net_if_addrs().items()
        for x in addresses
        if x.family == family and name in running
    ]
    outward = [str(x) for x in found if not (x.is_loopback or x.is_link_local)]
    # Whoever came by ssh has shown which of them works from their machine.
    came_by = os.environ.get("SSH_CONNECTION", "").split()[2:3]
    return sorted(outward, key=lambda x: x not in came_by) or ["127.0.0.1"]
