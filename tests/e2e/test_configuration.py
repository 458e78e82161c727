"""Configuration files and flags, through `check` and `serve`."""

import socket

import pytest
from harness import run
from programs import output
from threadmill.v1 import executor_pb2 as pb

ANY_PORTS = {"--listen": "127.0.0.1:0", "--metrics-listen": "127.0.0.1:0"}
SAVED_ON_WINDOWS = """\ufeff# A BOM, CRLF, anchors, quoted numbers and any letter case.
x-small: &small {core_size: "3", max_size: 4}

Pools:
  default:
    <<: *small
    Max-Size: '5'
    keep_alive: 1m30s
    rejection: Discard_Oldest
handlers:
  default:
    command:
      - sh
      - -c
      - |
        echo one
        echo two
""".replace("\n", "\r\n")


def try_serve(flags, **options):
    words = [word for flag in {**ANY_PORTS, **flags}.items() for word in flag]
    return run("serve", *words, **options)


def test_a_file_as_people_save_it_means_what_it_says(serve):
    server = serve(SAVED_ON_WINDOWS)
    assert run("check", server.config_file).returncode == 0
    settings = server.stats().settings
    assert (settings.core_size, settings.max_size, settings.keep_alive.seconds) == (3, 5, 90)
    assert settings.rejection == pb.REJECTION_POLICY_DISCARD_OLDEST
    assert output(server.submit()) == b"one\ntwo\n"


@pytest.mark.parametrize("text, message", [
    (None, "t.yaml: No such file"),
    ("pools:\n  a:\n  a:\n", "t.yaml:3: pools.a is a duplicate key"),
    ("pools:\n  a: {cores: 1}\n", "t.yaml:2: pools.a.cores is not a key here"),
    ("drain_timeout: 30\n", "t.yaml:1: drain_timeout is"),
    ("handlers:\n  a: {command: [no-such-program]}\n", "no-such-program"),
    ("handlers:\n  a: {command: cat, env: {A: {file: no-such-file}}}\n", "no-such-file")])
def test_check_and_serve_find_the_same_mistake(tmp_path, text, message):
    if text is not None:
        (tmp_path / "t.yaml").write_text(text)
    for result in (run("check", "t.yaml", cwd=tmp_path),
                   try_serve({"--config": "t.yaml"}, cwd=tmp_path)):
        assert result.returncode == 2 and message in result.stderr.decode()


def test_a_bad_flag_is_named():
    result = try_serve({"--keep-alive": "60"})
    assert result.returncode == 2 and b"--keep-alive" in result.stderr


@pytest.mark.parametrize("flag", ANY_PORTS)
def test_a_port_in_use_is_named_even_if_its_owner_would_share(flag):
    with socket.create_server(("127.0.0.1", 0), reuse_port=True) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        result = try_serve({flag: address})
    assert result.returncode != 0 and f"{address}: Address already in use" in result.stderr.decode()


def test_a_unix_socket_in_use_is_left_to_its_owner(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # A socket's path is short.
    with socket.create_server("taken", family=socket.AF_UNIX):
        result = try_serve({"--listen": "unix:taken"})
    assert result.returncode != 0 and b"unix:taken: Address already in use" in result.stderr
    assert (tmp_path / "taken").is_socket()


@pytest.mark.parametrize("space, named", [("\t", "a tab"), ("\u00a0", "a no-break space")])
@pytest.mark.parametrize("line", range(2, 7))
def test_an_odd_indent_is_named_with_its_line(tmp_path, space, named, line):
    lines = ["pools:", "  default:", "    core_size: 1", "    max_size: 2", "  other:",
             "    core_size: 1", "# A\tcomment"]
    lines[line - 1] = lines[line - 1].replace("  ", space)
    (tmp_path / "c.yaml").write_text("\n".join(lines))
    checked = run("check", tmp_path / "c.yaml")
    assert checked.returncode == 2
    assert f"c.yaml:{line}: the line has {named}" in checked.stderr.decode()


@pytest.mark.parametrize("size, expected", [("512M", 512_000_000), ("1G", 10**9), ("1Ti", 1 << 40),
                                            ("512000k", 512_000_000), ("512Mi", 512 << 20)])
def test_sizes_may_be_written_as_for_kubernetes(serve, size, expected):
    show = ["prlimit", "--data", "--output=SOFT", "--noheadings"]
    server = serve({"handlers": {"default": {"command": show, "memory_limit": size}}})
    assert int(server.submit().output) == expected


@pytest.mark.parametrize("handler, message", [
    ("{worker: [cat], batch: {size: 2}, concurrency: 2}", "batch cannot go with concurrency"),
    ("{worker: [cat], batch: {size: 4097}}", "at most 4096"),
    ("{worker: [cat], batch: {wait: 1s}}", "needs a size"),
    ("{worker: [cat], concurrency: 0}", "at least 1"),
    ("{command: [cat], progress_pattern: '[0-9]+%'}", "has 0 groups"),
    ("{command: [cat], progress_pattern: '('}", "not an RE2 pattern"),
    ("{builtin: echo}}\nspool_dir: {", "spool_dir")])
def test_check_names_a_mistake_in_batches_and_streams(tmp_path, handler, message):
    (tmp_path / "c.yaml").write_text("handlers: {default: %s}" % handler)
    checked = run("check", tmp_path / "c.yaml")
    assert checked.returncode == 2 and message in checked.stderr.decode()
