"""The images' health check: it fails unless the server in this container can take a job."""

import os
import ssl
import sys
from http.client import HTTPConnection, HTTPSConnection

port = int(os.environ["DRIFTLINE_PORT"])
if os.environ.get("DRIFTLINE_TLS_CERT"):
    # The certificate names the server as its clients know it, and nothing secret is sent.
    unverified = ssl.create_default_context()
    unverified.check_hostname, unverified.verify_mode = False, ssl.CERT_NONE
    connection = HTTPSConnection("127.0.0.1", port, context=unverified)
else:
    connection = HTTPConnection("127.0.0.1", port)
try:
    connection.request("GET", "/health/ready")
    answer = connection.getresponse()
except OSError as error:
    sys.exit(f"no answer on port {port}: {error}")
sys.exit(None if answer.status == 200 else answer.read().decode())
