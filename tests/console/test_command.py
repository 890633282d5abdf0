"""qinglong console."""

import re

import pytest

from qinglong.cli.commands.console import _route
from qinglong.model.units import HOUR, MINUTE


def _lifetimes(site):
    tokens = site.cli_json("token", "list")["tokens"]
    return [(token["role"], token["expiresAtMs"] - token["createdAtMs"]) for token in tokens]


def test_the_link_holds_a_short_lived_token_in_its_fragment(site):
    server = site.serve()
    done = site.cli("console", env={"USER": "root", "SSH_CONNECTION": "192.0.2.7 50000 192.0.2.1 2222"})
    token = re.fullmatch(rf"{server.url}/#token=(\S+)&project=default\n", done.stdout)[1]
    assert server.get("access", token).json["role"] == "owner"
    assert _lifetimes(site) == [("owner", pytest.approx(HOUR, abs=MINUTE))]
    port = server.address.partition(":")[2]
    assert f"ssh -N -L {port}:127.0.0.1:{port} -p 2222 root@192.0.2.1\n" in done.stderr
    assert token not in done.stderr


def test_role_lifetime_project_and_a_unix_socket(site):
    site.cli("project", "create", "home")
    site.serve("--listen", f"unix:{site.root}/q.sock")
    site.token(project="home", name="phone", lifetime_ms=1)
    done = site.cli("console", "--role", "viewer", "--expires", "5m", "--name", "phone", "--project", "home")
    assert re.fullmatch(r"http://127\.0\.0\.1:5701/#token=\S+&project=home\n", done.stdout)
    assert f"ssh -N -L 5701:{site.root}/q.sock " in done.stderr
    site.env["QINGLONG_PROJECT"] = "home"
    assert _lifetimes(site) == [("viewer", pytest.approx(5 * MINUTE, abs=MINUTE))]
    assert site.cli_json("token", "list")["tokens"][0]["name"] == "phone"
    assert "already a token named phone" in site.cli("console", "--name", "phone", code=2).stderr
    assert "unit" in site.cli("console", "--expires", "5", code=2).stderr


def test_without_a_console_to_open_it_says_why_and_makes_no_token(site):
    assert "qinglong serve" in site.cli("console", code=1).stderr
    assert not site.data.exists()
    site.serve("--headless")
    assert "--headless" in site.cli("console", code=1).stderr
    assert _lifetimes(site) == []


@pytest.mark.parametrize(
    ("listen", "origin", "forward"),
    [
        ("0.0.0.0:5701", "127.0.0.1:5701", "5701:127.0.0.1:5701"),
        ("[::]:5800", "127.0.0.1:5800", "5800:127.0.0.1:5800"),
        ("[::1]:5701", "[::1]:5701", "'[::1]:5701:[::1]:5701'"),
        ("192.0.2.1:5701", "192.0.2.1:5701", None),
        ("unix:/run/my jobs.sock", "127.0.0.1:5701", "'5701:/run/my jobs.sock'"),
    ],
)
def test_the_way_to_each_kind_of_address(listen, origin, forward):
    assert _route(listen) == (origin, forward)
