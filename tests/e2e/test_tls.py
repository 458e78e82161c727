"""TLS, mutual TLS, and the rotation of certificates."""

import json
import os
import shutil
import signal
from types import SimpleNamespace

import grpc
import pytest
from certificates import issue, openssl
from harness import CHANNEL_OPTIONS, PATIENCE, eventually, executor_pb2_grpc, fetch, pb, run


@pytest.fixture(scope="module")
def pki(tmp_path_factory):
    """Two authorities, each with a server and a client, and some files that are unfit."""
    folder = tmp_path_factory.mktemp("pki")

    def realm(name):
        ca = issue(folder, f"{name}-ca")
        return SimpleNamespace(ca=ca, server=issue(folder, f"{name}-server", ca),
                               client=issue(folder, f"{name}-client", ca))
    old, new = realm("old"), realm("new")
    issue(folder, "weak", key_type=["rsa:512"])
    openssl("pkey", "-in", old.server.key, "-aes128", "-passout", "pass:word",
            "-out", folder / "locked.key")
    pem = old.server.certificate.read_text()
    (folder / "cut.crt").write_text(pem + pem[:200])
    return SimpleNamespace(folder=folder, old=old, new=new)


def install(folder, realm):
    """Copies a realm's files to fixed names, and returns the `tls` section for them."""
    sources = {"cert_file": realm.server.certificate, "key_file": realm.server.key,
               "client_ca_file": realm.ca.certificate}
    return {key: str(shutil.copy(source, folder / key)) for key, source in sources.items()}


def connect(server, trusted, client=None):
    identity = [client.key.read_bytes(), client.certificate.read_bytes()] if client else []
    credentials = grpc.ssl_channel_credentials(trusted.certificate.read_bytes(), *identity)
    return grpc.secure_channel(server.address, credentials, CHANNEL_OPTIONS)


def works(channel):
    call = executor_pb2_grpc.ExecutorServiceStub(channel).Stats.future(pb.StatsRequest(), PATIENCE)
    assert call.code().name in ("OK", "UNAVAILABLE")
    return call.code().name == "OK"


def admits(server, trusted, client=None):
    with connect(server, trusted, client) as channel:
        return works(channel)


def test_tls_serves_those_who_trust_the_certificate_and_no_plain_text(serve, pki, tmp_path):
    for source in pki.old.server:  # As some editors would save them.
        (tmp_path / source.name).write_text("\ufeff" + source.read_text(), newline="\r\n")
    server = serve(arguments=["--tls-cert-file", tmp_path / "old-server.crt",
                              "--tls-key-file", tmp_path / "old-server.key"])
    assert admits(server, pki.old.ca)
    assert not admits(server, pki.new.ca)
    assert not works(server.channel)
    server.await_log("gRPC reports")
    assert all(json.loads(line) for line in server.log_file.read_text().split("\n")[:-1])


def test_the_command_line_checks_the_host_as_it_was_written(serve, pki, tmp_path):
    identity = issue(tmp_path, "localhost", pki.old.ca, ip="127.0.0.2")
    server = serve(arguments=["--tls-cert-file", identity.certificate,
                              "--tls-key-file", identity.key])
    addresses = [server.address.replace("127.0.0.1", "localhost"), server.address]
    assert [run("stats", "--address", address, "--tls-ca-file", pki.old.ca.certificate).returncode
            for address in addresses] == [0, 3]


def test_mutual_tls_admits_only_the_authoritys_clients_but_probes_pass(serve, pki, tmp_path):
    server = serve({"tls": install(tmp_path, pki.old)})
    assert admits(server, pki.old.ca, pki.old.client)
    assert not admits(server, pki.old.ca)
    assert not admits(server, pki.old.ca, pki.new.client)
    for path in ("readyz", "livez"):
        assert fetch(f"http://{server.metrics_address}/{path}") == ""


def test_certificates_rotate_whole_or_not_at_all(serve, pki, tmp_path):
    tls = install(tmp_path, pki.old)
    server = serve({"tls": tls})
    with connect(server, pki.old.ca, pki.old.client) as established:
        assert works(established)
        shutil.copy(pki.new.server.certificate, tls["cert_file"])
        shutil.copy(pki.new.ca.certificate, tls["client_ca_file"])
        server.process.send_signal(signal.SIGHUP)
        assert "is not the key of" in server.await_log("configuration not reloaded")["error"]
        assert admits(server, pki.old.ca, pki.old.client)

        shutil.copy(pki.new.server.key, tls["key_file"])
        server.await_log("configuration reloaded")
        assert admits(server, pki.new.ca, pki.new.client)
        assert not admits(server, pki.new.ca, pki.old.client)
        assert works(established)


def test_turning_tls_or_client_certificates_off_needs_a_restart(serve, pki, tmp_path):
    tls = install(tmp_path, pki.old)
    server = serve({"tls": tls})
    del tls["client_ca_file"]
    for config, key in (({"tls": tls}, "tls.client_ca_file"), ({}, "tls")):
        server.write_config(config)
        server.process.send_signal(signal.SIGHUP)
        eventually(lambda: any(f"whether {key} is set needs a restart" in entry["error"]
                               for entry in server.logged("configuration not reloaded")))
    assert not admits(server, pki.old.ca)


def test_commands_take_certificates_from_flags_or_the_environment(serve, pki, tmp_path):
    server = serve({"tls": install(tmp_path, pki.old)})
    trust = ["--tls-ca-file", pki.old.ca.certificate]
    identity = ["--tls-cert-file", pki.old.client.certificate, "--tls-key-file", pki.old.client.key]
    assert server.cli("map", *trust, *identity, input=b"a\n").stdout == b"a\n"
    assert server.cli("health", *trust, *identity, "--tls-server-name=old-server").returncode == 0
    for flags, code, message in (
            ([], 3, "add --tls-ca-file"),
            (trust, 3, "the --tls flags"),
            (["--tls", *identity], 3, "certificate verify failed"),
            ([*trust, *identity, "--tls-server-name=other"], 3, "not in peer certificate"),
            (identity[:2], 2, "needs both --tls-cert-file and --tls-key-file"),
            ([*identity[:3], pki.new.client.key], 2, "is not the key of")):
        result = server.cli("health", *flags)
        assert result.returncode == code and message in result.stderr.decode(), result.stderr
    env = {"ADDRESS": server.address, "TLS_CA_FILE": pki.old.ca.certificate,
           "TLS_CERT_FILE": pki.old.client.certificate, "TLS_KEY_FILE": pki.old.client.key}
    env = {**os.environ, **{f"THREADMILL_{name}": str(value) for name, value in env.items()}}
    assert run("health", env=env).stdout == b"SERVING\n"


@pytest.mark.parametrize("change, message", [
    ({"key_file": None}, "tls needs both cert_file and key_file"),
    ({"key_file": "new-server.key"}, 'tls.key_file is "new-server.key", which is not the key of'),
    ({"key_file": "old-server.crt"}, "holds no private key"),
    ({"key_file": "locked.key"}, "is encrypted"),
    ({"key_file": "-----BEGIN PRIVATE KEY-----\ns3cret"}, "must be the name of a file"),
    ({"cert_file": "old-server.key"}, "holds no certificate"),
    ({"cert_file": "cut.crt"}, "is damaged at certificate 2"),
    ({"cert_file": "weak.crt", "key_file": "weak.key"}, "too weak"),
    ({"client_ca_file": "/dev/null"}, "holds no certificate"),
    ({"client_ca_file": None}, "is beyond loopback"),
])
def test_check_names_a_bad_certificate_or_key(pki, tmp_path, change, message):
    tls = {"cert_file": "old-server.crt", "key_file": "old-server.key",
           "client_ca_file": "old-ca.crt", **change}
    config = tmp_path / "c.yaml"
    config.write_text(json.dumps({"listen": ":1", "tls": {k: v for k, v in tls.items() if v}}))
    result = run("check", config, cwd=pki.folder)
    assert result.returncode == 2
    assert message in result.stderr.decode() and b"PRIVATE" not in result.stderr


def test_an_expired_certificate_gets_a_warning(pki, tmp_path):
    tls = install(tmp_path, pki.old)
    openssl("x509", "-in", pki.old.server.certificate, "-key", pki.old.server.key, "-days", "0",
            "-out", tls["cert_file"])
    (tmp_path / "c.yaml").write_text(json.dumps({"listen": ":1", "tls": tls}))
    result = run("check", tmp_path / "c.yaml")
    assert result.returncode == 0 and b"has expired" in result.stderr
