"""Real nginx in front of a server, with the configuration that the manual gives."""

import re
import shutil
import socket
import ssl
import subprocess

import httpx
import pytest
import trustme

from tests.support.manual import ROOT
from tests.support.servers import eventually

NGINX = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")
SITE, LIFTING = re.findall(r"```nginx\n(.*?)```", (ROOT / "docs/operations.md").read_text(), re.S)
PREFIX = re.search(r"location (\S+)/ {\s+proxy_pass", SITE)[1]


class Nginx:
    """`more` goes in the `server` block. All else is nginx's default, but for where files go."""

    def __init__(self, server, folder, more=""):
        if not NGINX:
            pytest.skip("there is no nginx")
        authority = trustme.CA()
        issued, self.ca_cert = authority.issue_cert("127.0.0.1"), authority.cert_pem.bytes()
        issued.cert_chain_pems[0].write_to_path(folder / "cert.pem")
        issued.private_key_pem.write_to_path(folder / "key.pem")
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        site = SITE.replace("listen 443", f"{more}\nlisten 127.0.0.1:{port}")
        site = re.sub(
            r"127.0.0.1:746(0|1)\b",
            lambda x: server.address if x[1] == "0" else server.http_url[7:],
            site,
        )
        kinds = "client_body", "proxy", "fastcgi", "uwsgi", "scgi"
        places = "".join(f"{kind}_temp_path {kind};" for kind in kinds)
        (folder / "nginx.conf").write_text(
            "daemon off; master_process off; pid pid; error_log errors; events {}\n"
            f"http {{ access_log off; {places} {site.replace('/etc/fartensor', str(folder))} }}"
        )
        self._server, self._errors = server, folder / "errors"
        self._process = subprocess.Popen([NGINX, "-p", folder, "-c", "nginx.conf", "-e", "errors"])
        eventually(lambda: (folder / "pid").exists() or self._process.poll() is not None)
        assert self._process.poll() is None, self.errors()
        self.origin = f"https://127.0.0.1:{port}"
        trust = ssl.create_default_context(cadata=self.ca_cert.decode())
        options = {"headers": server.http.headers, "trust_env": False, "timeout": 60}
        self.http = httpx.Client(base_url=self.origin, verify=trust, **options)

    def connect(self, reconnect=60):
        url = self.origin.replace("https", "grpcs")
        return self._server.connect(url=url, ca_cert=self.ca_cert, reconnect=reconnect)

    def errors(self):
        return self._errors.read_text()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.http.close()
        self._process.terminate()
        self._process.wait(30)
