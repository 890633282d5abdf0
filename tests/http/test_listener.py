import os
import socket
import stat

import pytest

from qinglong.admission.gate import Gate
from qinglong.http.server import HttpServer
from qinglong.model.errors import QinglongError
from tests.support.api import P


@pytest.fixture
def listen(site):
    servers = []

    def make(address):
        servers.append(HttpServer(site.installation, Gate(site.store, site.keys), address, 2, 2, pytest.fail))
        servers[-1].start()
        return servers[-1]

    yield make
    for server in servers:
        server.join()


def test_a_unix_socket_replaces_a_stale_file_serves_and_is_removed(site, listen, connect):
    path = site.root / "api.sock"
    with socket.socket(socket.AF_UNIX) as stale:
        stale.bind(str(path))
    server = listen(f"unix:{path}")
    assert (server.address, stat.S_IMODE(path.stat().st_mode)) == (f"unix:{path}", 0o660)
    with pytest.raises(QinglongError, match=r"in use.*--listen"):
        listen(f"unix:{path}")
    assert connect(server).get(f"{P}/runs", site.token())[2] == b'{"runs":[],"hasMore":false}'
    server.join()
    assert not path.exists()


def test_a_file_that_is_not_our_socket_is_never_removed(site, listen):
    file, link, path = site.write("notes", "mine"), site.root / "link", site.root / "api.sock"
    link.symlink_to(file)
    for taken in (file, link):
        with pytest.raises(QinglongError, match="not a socket"):
            listen(f"unix:{taken}")
    server = listen(f"unix:{path}")
    os.replace(file, path)
    server.join()
    assert (path.read_text(), link.is_symlink()) == ("mine", True)


def test_a_taken_port_is_named(listen):
    address = listen("localhost:0").address
    with pytest.raises(QinglongError, match=f"{address}: the address is in use.*--listen"):
        listen(address)


def test_ipv6(listen, connect):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("This machine has no IPv6 loopback.")
    server = listen("[::1]:0")
    assert server.address.startswith("[::1]:")
    assert connect(server).get("/readyz")[0] == 200


@pytest.mark.parametrize(
    "address", ["5701", ":5701", "localhost", "::1:5701", "localhost:65536", "unix:", "http://a:1"]
)
def test_an_address_that_is_not_one_is_refused(listen, address):
    with pytest.raises(QinglongError, match="HOST:PORT"):
        listen(address)


def test_a_socket_path_that_cannot_be_made_says_why(site, listen):
    for name, cause in (("absent/api.sock", "No such file"), ("s" * 200, "too long")):
        with pytest.raises(QinglongError, match=cause):
            listen(f"unix:{site.root / name}")


def test_the_target_is_judged_as_it_was_sent(site, listen, connect):
    wire, token = connect(listen("127.0.0.1:0")), site.token()
    targets = {
        f"/{P}/runs": 404,
        f"{P}/%72uns": 404,
        f"http://test{P}/runs": 200,
        f"http://test/{P}/runs": 404,
        "*": 404,
    }
    assert {target: wire.get(target, token)[0] for target in targets} == targets
    assert wire.get(f"{P[1:]}/runs", token)[0] == 404
