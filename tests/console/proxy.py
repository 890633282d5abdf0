"""nginx as a home server has it: TLS, HTTP/2 and compression, with the console under a sub-path."""

import shutil
import socket
import subprocess
from contextlib import contextmanager

from tests.support.postgres import skip_outside_ci
from tests.support.waiting import wait_for

_CONFIG = """
daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
    access_log access.log;
    client_body_temp_path body;
    proxy_temp_path proxy;
    fastcgi_temp_path fastcgi;
    uwsgi_temp_path uwsgi;
    scgi_temp_path scgi;
    gzip on;
    gzip_types application/json text/javascript text/css;
    server {{
        listen 127.0.0.1:{port} ssl http2;
        ssl_certificate cert.pem;
        ssl_certificate_key key.pem;
        location /tools/qinglong/ {{ proxy_pass {upstream}/; }}
        location / {{ return 404; }}
    }}
}}
"""
_CERTIFICATE = """openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=127.0.0.1
    -keyout key.pem -out cert.pem"""


@contextmanager
def behind_nginx(server, folder):
    """Gives the console's address, with no final slash. Each request is logged in `folder`/access.log."""
    if (nginx := shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")) is None:
        skip_outside_ci("nginx is not installed")
    folder.mkdir()
    subprocess.run(_CERTIFICATE.split(), cwd=folder, check=True, capture_output=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (folder / "nginx.conf").write_text(_CONFIG.format(port=port, upstream=server.url))
    with subprocess.Popen([nginx, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as process:
        try:
            # It writes this once it listens.
            wait_for(lambda: (folder / "nginx.pid").exists() or process.poll() is not None, "nginx")
            assert process.poll() is None
            yield f"https://127.0.0.1:{port}/tools/qinglong"
        finally:
            process.terminate()
