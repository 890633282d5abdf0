"""Ordinary work needs no settings, and a refusal says how to allow what was refused."""

import http.server
import os
import shutil
import ssl
import subprocess
import sys
import threading
import zipfile

import pytest


def need(*programs):
    if missing := [name for name in programs if not shutil.which(name)]:
        pytest.skip(f"needs {missing}")


def test_shells_files_and_devices(host):
    command = """
        set -e
        echo 'echo script' > x.sh; chmod +x x.sh; ./x.sh
        mkdir -p a/b; mv x.sh a/b; cp -a a c; tar cf t.tar c; rm -r c; tar xf t.tar; ./c/b/x.sh
        bash -c 'cat <(echo substituted) - <<< here' > /dev/stderr
        head -c 1 /dev/urandom > /dev/null; timeout 5 date > "$(mktemp)"
    """
    assert host.output(command).split() == ["script", "script", "substituted", "here"]


def test_home_is_kept_and_tmpdir_is_emptied(host):
    host.output("echo kept > ~/note; touch $TMPDIR/gone")
    assert host.output("cat ~/note; ls -A $TMPDIR") == "kept\n"


def test_it_can_change_the_mode_of_a_file_that_it_has_open(host):
    assert host.output("exec 7> open; chmod 640 /dev/fd/7; stat -c %a open") == "640\n"


def test_it_is_told_why_it_cannot_change_the_mode_of_a_file_of_roots(host):
    (work := host.folder("of-root")).joinpath("old").write_text("")
    if host.kind not in ("plain", "router") or os.geteuid() != 0:
        pytest.skip("needs a user of its own")
    for command in ("chmod +x old", "touch -d 2001-01-01 old", "touch new; cp -p new old"):
        assert "only of its own files" in host.run(command, workdir=work).detail
    host.output("rm old; cp -p new old", workdir=work)


def test_it_works_in_the_owners_folder_and_uses_what_is_granted(host):
    work, read, write = (host.folder(name) for name in ("work", "read", "write"))
    (read / "in").write_text("given\n")
    (work / "old").write_text("")
    (work / "old").chmod(0o666 if host.kind == "container" else 0o600)
    command = f"cat {read}/in > new; cat new >> old; cp old {write}/out; ! touch {read}/no 2>/dev/null"
    host.output(command, workdir=work, sandbox=f"{{ read = ['../read'], write = ['{write}'] }}")
    assert (write / "out").read_text() == "given\n"


def test_outputs_and_secrets_pass(host):
    host.site.apply("""
        [tasks.flow]
        sandbox = true
        workdir = "@project"
        steps.a = { run = 'echo "N=${#CK}" >> $QINGLONG_OUTPUT; rm -rf $TMPDIR; echo $CK', secrets = ["CK"] }
        steps.b = { run = 'echo $N', needs = ["a"] }
    """)
    run_id = host.site.execute("flow")
    assert [host.site.log(run_id, key) for key in "ab"] == ["***\n", "31\n"]


def test_python_from_a_venv_and_pip(host):
    folder = host.folder("python")
    with zipfile.ZipFile(folder / "hi-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("hi.py", "def main():\n import ssl, sqlite3, tempfile; tempfile.mkstemp(); print('hi')")
        wheel.writestr("hi-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: hi\nVersion: 1\n")
        wheel.writestr("hi-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("hi-1.dist-info/entry_points.txt", "[console_scripts]\nhi = hi:main\n")
        wheel.writestr("hi-1.dist-info/RECORD", "")
    command = "python3 -m pip -q install --no-index -t lib *.whl && PYTHONPATH=lib lib/bin/hi && command -v python3"
    *_, said, python = host.output(command, workdir=folder).split()
    assert (said, python.rpartition("/")[0]) == ("hi", sys.executable.rpartition("/")[0])


def test_node_and_npm(host):
    need("node", "npm")
    folder = host.folder("node")
    command = """
        mkdir hi app; cd hi; echo '{"name": "hi", "version": "1.0.0", "bin": "hi.js"}' > package.json
        printf '#!/usr/bin/env node\\nrequire("os").cpus(); console.log("hi")' > hi.js
        cd ..; tar czf hi.tgz hi; cd app; echo {} > package.json
        npm install --offline --silent --no-audit ../hi.tgz && node_modules/.bin/hi
    """
    assert host.output(command, workdir=folder) == "hi\n"


def test_git(host):
    need("git")
    command = """
        git init -q . && git -c user.name=a -c user.email=a@b commit -q --allow-empty -m first &&
        git clone -q "file://$PWD" copy && git -C copy log --format=%s
    """
    assert host.output(command, workdir=host.folder("git")).endswith("first\n")


def test_curl_with_tls_and_a_name(host):
    need("curl", "openssl")
    folder = host.folder("tls")
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost -keyout key -out cert"
    subprocess.run(["openssl", *request.split()], cwd=folder, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "cert", folder / "key")
    with http.server.HTTPServer(("127.0.0.1", 0), http.server.BaseHTTPRequestHandler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.handle_request, daemon=True).start()
        command = f"""
            cat /etc/resolv.conf /etc/ssl/certs/ca-certificates.crt > /dev/null && getent hosts localhost > /dev/null &&
            curl -sS --cacert cert -o /dev/null -w '%{{http_code}}' https://localhost:{server.server_port}/
        """
        assert host.output(command, workdir=folder) == "501"


def test_a_refusal_names_the_path_and_how_to_allow_it(host):
    (file := host.folder("elsewhere") / "f").write_text("#!/bin/sh\n")
    file.chmod(0o755)
    for command in (f"cat {file}", ["python3", "-c", f"open('{file}')"], [str(file)]):
        ran = host.run(command)
        assert f'sandbox = {{ read = ["{file}"] }}' in ran.detail, ran
    assert f'sandbox = {{ write = ["{file.parent}"] }}' in host.run(f"echo > {file}").detail
    assert f'write = ["{file.parent}"]' in host.run(f"echo > {file}", sandbox=f"{{ read = ['{file}'] }}").detail


def test_a_refusal_of_the_store_promises_no_way_to_allow_it(host):
    assert "No sandbox can allow that" in host.run(f"cat {host.site.data}/keys.json").detail


def test_a_failure_of_its_own_is_not_blamed_on_the_sandbox(host):
    for command in ("touch plain; ./plain", "cat ./missing", "no-such-command", ["./plain"], ["no-such-command"]):
        ran = host.run(command)
        assert ran.code
        assert "sandbox" not in (ran.detail or "").replace(sys.prefix, ""), ran
