"""The hardware and the versions that a run used."""

import json
import os
import platform
from pathlib import Path

from . import peers
from .build import release_flags
from .tools import PEERS, SOURCE, output


def processor() -> str:
    fields = json.loads(output("env", "LC_ALL=C", "lscpu", "--json"))["lscpu"]
    facts = {field["field"]: field["data"] for field in fields}
    hypervisor = facts.get("Hypervisor vendor:")
    return str(facts["Model name:"]) + (f" under {hypervisor}" if hypervisor else "")


def debian_version(package: str) -> str:
    return output("dpkg-query", "--show", "--showformat=${source:Upstream-Version}", package)


def conda_version(package: str, prefix: Path = PEERS) -> str:
    (record,) = (prefix / "conda-meta").glob(f"{package}-[0-9]*.json")
    return str(json.loads(record.read_text())["version"])


def describe() -> str:
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (f"- Machine: {len(os.sched_getaffinity(0))} CPUs, {processor()}, {memory:.0f} GiB, "
            f"Linux {platform.release()}.\n"
            f"- Compiler: g++ {output('g++', '-dumpfullversion')} with `{release_flags()}`.")


def library_peers() -> str:
    return (f"{output('java', '--version').splitlines()[0]}, folly {conda_version('folly')}, "
            f"oneTBB {debian_version('libtbb-dev')}, Taskflow {conda_version('taskflow')}, "
            f"Asio {debian_version('libasio-dev')}, jemalloc {conda_version('jemalloc')}")


def service_peers() -> str:
    packages = {"gRPC": "libgrpc++-dev", "gearmand": "gearman-job-server", "webhook": "webhook",
                "GNU parallel": "parallel", "Python": "python3"}
    return ", ".join(f"{name} {debian_version(package)}" for name, package in packages.items())


def python_versions(*names: str) -> str:
    return ", ".join(f"{name} {conda_version(name.lower(), peers.python())}" for name in names)


def http_peers() -> str:
    versions = python_versions("FastAPI", "uvicorn", "uvloop", "httptools", "Python")
    return f"{versions}, wrk {debian_version('wrk')}"


def job_peers() -> str:
    return (f"{python_versions('Celery', 'redis-server', 'Python')}, "
            f"GNU parallel {debian_version('parallel')}, gzip {debian_version('gzip')}")


def apps_versions(*names: str) -> str:
    return ", ".join(f"{name} {conda_version(name.lower(), peers.apps())}" for name in names)


def apps_peers() -> str:
    return apps_versions("Celery", "redis-server", "Python", "grpcio", "msgspec")


def forks_peers() -> str:
    versions = apps_versions("Celery", "redis-server", "Python", "msgspec")
    return f"{versions}, PostgreSQL {debian_version('postgresql-15')}"


def remote_peers() -> str:
    return apps_versions("Python", "grpcio", "protobuf", "msgspec")


def journal_peers() -> str:
    pins = json.loads((SOURCE / "queues" / "package.json").read_text())["dependencies"]
    return (f"SQLite {debian_version('libsqlite3-0')}, BullMQ {pins['bullmq']}, "
            f"Redis {conda_version('redis-server', peers.redis())}, "
            f"Node.js {conda_version('nodejs', peers.node())}")


def durable_peers() -> str:
    pins = json.loads((SOURCE / "queues" / "package.json").read_text())["dependencies"]
    return (f"PostgreSQL {debian_version('postgresql-15')}, "
            f"graphile-worker {pins['graphile-worker']}, BullMQ {pins['bullmq']}, "
            f"Node.js {conda_version('nodejs', peers.node())}")


# By section.
PEER_VERSIONS = {"library": library_peers, "service": service_peers, "http": http_peers,
                 "job": job_peers, "apps": apps_peers, "journal": journal_peers,
                 "durable": durable_peers, "remote": remote_peers, "forks": forks_peers}
