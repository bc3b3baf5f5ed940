"""Exits with 0 if this container's server is healthy, and otherwise says why and exits with 1."""

import os
import ssl
import sys
from http.client import HTTPConnection, HTTPSConnection  # Unlike urllib, they ignore http_proxy.

# On Linux, a connection to 0.0.0.0 or :: reaches loopback.
host = os.environ.get("FARTENSOR_HOST") or "127.0.0.1"
port = int(os.environ.get("FARTENSOR_HTTP_PORT") or 7461)
connection = HTTPConnection(host, port)
if os.environ.get("FARTENSOR_TLS_CERT"):
    # The certificate is for the name that clients use, and nothing secret is sent.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    connection = HTTPSConnection(host, port, context=context)
try:
    connection.request("GET", "/healthz")
    response = connection.getresponse()
except OSError as error:
    sys.exit(f"no answer from {host} on port {port}: {error}")
if response.status != 200:
    sys.exit(response.read().decode())
