"""Exits with 0 if this container's server is healthy, and otherwise says why and exits with 1."""

import os
import sys
from http.client import HTTPConnection  # Unlike urllib, it ignores http_proxy.

# On Linux, a connection to 0.0.0.0 or :: reaches loopback.
host = os.environ.get("FARTENSOR_HOST") or "127.0.0.1"
port = int(os.environ.get("FARTENSOR_HTTP_PORT") or 7461)
connection = HTTPConnection(host, port)
try:
    connection.request("GET", "/healthz")
    response = connection.getresponse()
except OSError as error:
    sys.exit(f"no answer from {host} on port {port}: {error}")
if response.status != 200:
    sys.exit(response.read().decode())
