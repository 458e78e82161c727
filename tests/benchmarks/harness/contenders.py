"""The pools that are compared."""

import enum
from dataclasses import dataclass

from .tools import BIN, require

# The throughput collector, on a heap that never grows or faults during a round.
JVM_OPTIONS = (
    "-XX:+UseParallelGC", "-Xms1g", "-Xmx1g", "-XX:+AlwaysPreTouch", "-XX:+UseTransparentHugePages",
    "-Xlog:disable", "-Xlog:all=warning:stderr",
)


class Family(enum.Enum):
    OURS = "Threadmill"
    JDK_POOL = "the faster JDK ThreadPoolExecutor"
    CPP = "the fastest C++ peer"
    FORK_JOIN = "ForkJoinPool"


@dataclass(frozen=True)
class Contender:
    name: str
    family: Family
    target: str
    variant: str = "default"

    @property
    def is_java(self) -> bool:
        return self.family in (Family.JDK_POOL, Family.FORK_JOIN)

    def command(self, benchmark: str, producers: int, threads: int) -> list[str]:
        if self.is_java:
            program = [require("java"), *JVM_OPTIONS, "-jar", str(BIN / f"{self.target}.jar")]
        else:
            program = [str(BIN / self.target)]
        return [*program, benchmark, str(producers), str(threads), self.variant]


OURS = Contender("Threadmill", Family.OURS, "pools_threadmill")
EVERYONE = (
    OURS,
    Contender("JDK pool, array queue", Family.JDK_POOL, "pools_jdk", "array"),
    Contender("JDK pool, linked queue", Family.JDK_POOL, "pools_jdk", "linked"),
    Contender("JDK ForkJoinPool", Family.FORK_JOIN, "pools_jdk", "fork-join"),
    Contender("folly, LifoSem", Family.CPP, "pools_folly", "lifo"),
    Contender("folly, throttled", Family.CPP, "pools_folly", "throttled"),
    Contender("oneTBB", Family.CPP, "pools_tbb"),
    Contender("Taskflow", Family.CPP, "pools_taskflow"),
    Contender("Asio", Family.CPP, "pools_asio"),
)
