"""Exits with 0 if this container's server is healthy, and otherwise says why and exits with 1."""

import os
import ssl
import sys

# Unlike urllib, they ignore http_proxy.
from http.client import HTTPConnection, HTTPException, HTTPSConnection

# On Linux, a connection to 0.0.0.0 or :: reaches loopback.
host = os.environ.get("FARTENSOR_HOST") or "127.0.0.1"
port = int(os.environ.get("FARTENSOR_HTTP_PORT") or 7461)
# Nothing secret is sent, so any certificate will do.
context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
context.check_hostname, context.verify_mode = False, ssl.CERT_NONE

# A flag may decide on TLS, and those cannot be seen from here. In the other order, a server
# without TLS would log a warning for each check.
for connection in (HTTPConnection(host, port), HTTPSConnection(host, port, context=context)):
    try:
        connection.request("GET", "/healthz")
        response = connection.getresponse()
    except (OSError, HTTPException) as error:
        reason = error
    else:
        sys.exit(None if response.status == 200 else response.read().decode())
sys.exit(f"no answer from {host} on port {port}: {reason}")
