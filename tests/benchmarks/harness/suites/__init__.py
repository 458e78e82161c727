"""The suites, in the order of the report. A new one needs only an entry in SUITES."""

from collections.abc import Callable
from dataclasses import dataclass

from ..report import Findings
from ..rounds import Plan
from . import (alone, apps, clients, composition, crowded, deploys, durable, forks, half_load,
               http, job, journal, limits, queues, remote, round_trip, sandbox, scaling, service,
               soak, streams, throughput, upkeep, weight)


@dataclass(frozen=True)
class Suite:
    # Suites are chosen, and published in the docs, a whole section at a time.
    section: str
    run: Callable[[Plan], Findings]
    # The targets of the benchmarks' own CMake project that it runs, and those of the main one.
    targets: Callable[[Plan], list[str]] = lambda _: []
    main_targets: tuple[str, ...] = ()


def pools(plan: Plan) -> list[str]:
    return [contender.target for contender in plan.contenders]


def alone_suite(name: str, run: Callable[[Plan], Findings]) -> Suite:
    return Suite("library", run, lambda _: [f"alone_{name}"])


SERVER = ("threadmill", "e2e_stubs", "bench_load")
BASELINES = ("bench_bare_echo", "bench_bare_stream", "bench_gearman", "bench_spawn")

SUITES = {
    "throughput": Suite("library", throughput.on_every_cpu, pools),
    "pinned": Suite("library", throughput.on_one_cpu, pools),
    "round-trip": Suite("library", round_trip.run, pools),
    "crowded": Suite("library", crowded.run, lambda plan: pools(crowded.narrow(plan))),
    "futures": Suite("library", composition.futures,
                     lambda _: [who.target for who in composition.FUTURES]),
    "loops": Suite("library", composition.loops,
                   lambda _: [who.target for who in composition.LOOPS]),
    "allocations": alone_suite("allocations", alone.allocations),
    "idle": alone_suite("idle", alone.idle),
    "efficiency": alone_suite("efficiency", alone.efficiency),
    "backlog": alone_suite("backlog", alone.backlog),
    "scaling": Suite("scaling", scaling.run, lambda _: ["pools_threadmill", "alone_efficiency"],
                     SERVER),
    "rates": Suite("service", service.throughput, main_targets=SERVER + BASELINES),
    "latency": Suite("service", service.latency, main_targets=SERVER + BASELINES),
    "half-load": Suite("service", half_load.run,
                       main_targets=(*SERVER, "bench_bare_echo", "bench_open_loop")),
    "weight": Suite("service", weight.run, main_targets=SERVER),
    "http": Suite("http", http.run, main_targets=("threadmill",)),
    "job": Suite("job", job.run, main_targets=("threadmill",)),
    "sandbox": Suite("sandbox", sandbox.run, main_targets=SERVER),
    "additions": Suite("apps", apps.additions, main_targets=("threadmill",)),
    "functions": Suite("apps", apps.memory, main_targets=("threadmill",)),
    "forks": Suite("forks", forks.beside_plain, main_targets=("threadmill", "e2e_stubs")),
    "chord": Suite("forks", forks.beside_celery, main_targets=("threadmill", "e2e_stubs")),
    "fork-size": Suite("forks", forks.growth, main_targets=("threadmill", "e2e_stubs")),
    "connected": Suite("remote", remote.crowd, main_targets=("threadmill",)),
    "loopback": Suite("remote", remote.loopback, main_targets=SERVER),
    "distant": Suite("remote", remote.distant, main_targets=SERVER),
    "streams": Suite("streams", streams.run, main_targets=("threadmill", "e2e_stubs")),
    "adaptive": Suite("limits", limits.adaptive, main_targets=("threadmill", "e2e_stubs")),
    "shedding": Suite("limits", limits.shedding, main_targets=("threadmill", "e2e_stubs")),
    "fair": Suite("limits", limits.fair, main_targets=("threadmill", "e2e_stubs")),
    "quota": Suite("limits", limits.quota, main_targets=("threadmill", "e2e_stubs")),
    "clients": Suite("clients", clients.run, main_targets=("threadmill", "e2e_stubs")),
    "deploys": Suite("deploys", deploys.run, main_targets=("threadmill", "e2e_stubs")),
    "stored": Suite("journal", journal.bulk, main_targets=SERVER),
    "lone": Suite("journal", journal.lone, main_targets=SERVER),
    "waiting": Suite("journal", journal.waiting, main_targets=SERVER),
    "restart": Suite("journal", journal.restart, main_targets=SERVER),
    "queues": Suite("durable", queues.run, main_targets=SERVER),
    "durable": Suite("durable", durable.run, main_targets=SERVER),
    "migration": Suite("durable", upkeep.migration, main_targets=SERVER),
    "long-transaction": Suite("long-transaction", upkeep.long_transaction, main_targets=SERVER),
    "soak": Suite("soak", soak.run, main_targets=SERVER),
}
SECTIONS = list(dict.fromkeys(suite.section for suite in SUITES.values()))
# Each of these takes over ten minutes, and runs only if it is named.
LONG_SECTIONS = {"long-transaction", "soak"}
