"""compile_errors.py COMPILER [FLAG...]: each misuse of the library must get a short error."""

import subprocess
import sys
import tempfile
from pathlib import Path

MOST_LINES = 20
HEADERS = "channel coroutine executors invoke parallel_for serial_executor task_group timeout"
PROGRAM = """#include "library.h"
using namespace threadmill;
struct Row { std::string text; };
Future<void> Use(ThreadPoolExecutor& pool, TimedExecutor& timers, SerialExecutor& serial,
                 Future<int> future, TaskGroup& group, Channel<Row>& rows, std::string text) {
  %s;
  co_return;
}
"""

TASK = "A task must be a callable that takes nothing, or a std::stop_token"
WRONG_SHAPES = {
    "pool.Execute([](int) {}).IgnoreError()": TASK,
    "pool.Submit([](int) {}).Wait()": TASK,
    "Task task; pool.Submit(task).Wait()": "Pass it with std::move",
    "serial.Submit(42).Wait()": TASK,
    "timers.Schedule([](int) {}, kForever).Wait()": TASK,
    "timers.ScheduleWithFixedDelay([](int) {}, {}, kForever).Wait()": TASK,
    "timers.ScheduleAtFixedRate([] { return 1; }, {}, kForever).Wait()": "must return nothing",
    "group.Spawn([](int) {})": TASK,
    "group.Spawn([] { return 1; })": "Spawn expects",
    "InvokeAll(pool, std::vector<void (*)(int)>())": TASK,
    "InvokeAny<int>(pool, {[](int) { return 1; }}).IgnoreError()": TASK,
    "InvokeAll<int>(pool, {[] { return Row(); }})": "must return the list's type",
    "future.Then([](const Row&) {}).Wait()": "Then expects",
    "future.Then(pool, [] {}).Wait()": "Then expects",
    "future.Recover([](int) { return 1; }).Wait()": "Recover expects",
    "future.Recover([](const absl::Status&) { return Row(); }).Wait()": "the future's type",
    "future.Catch([](int) { return 1; }).Wait()": "Catch<E> expects",
    "future.Handle([](int) {}).Wait()": "Handle expects",
    "future.OnComplete([](int) {})": "OnComplete expects",
    "ParallelFor(pool, 0, 9, [] {})": "ParallelFor expects",
    "ParallelReduce(pool, 0, 9, 0, [] { return 1; }, std::plus())": "ParallelReduce expects",
    "pool.Submit([] {})": "nodiscard",
}
# GCC 12 must refuse each of these, and every other compiler must accept it.
AWAITED_TEMPORARIES = (
    "(void)co_await pool.Submit([text] {})",
    "(void)co_await WithTimeout(serial.Submit([text] {}), kForever)",
    "(void)co_await timers.Schedule([text] {}, kForever)",
    "(void)co_await future.Then(pool, [text](int) {})",
    "co_await FailIfError(pool.Execute([text] {}))",
    "(void)co_await rows.Send(Row{text})",
)
# Every compiler must accept these.
SAFE = (
    "const auto named = [text] {}; (void)co_await pool.Submit(named)",
    "const Future<void> task = pool.Submit([text] {}); (void)co_await task",
    "(void)co_await pool.Submit([&text] { return text.size(); })",
)


class Compiler:
    def __init__(self, command: list[str], folder: Path) -> None:
        self._command = [*command, "-std=c++20", "-Werror=unused-result"]
        self._source = folder / "use.cc"
        header = folder / "library.h"
        header.write_text("".join(f'#include "threadmill/{name}.h"\n' for name in HEADERS.split()))
        macros = subprocess.check_output([*command, "-dM", "-E", "-xc++", "/dev/null"], text=True)
        self.is_gcc_12 = "#define __GNUC__ 12\n" in macros
        # Precompiled, since the headers take most of the time.
        subprocess.check_call([*self._command, "-xc++-header", header, "-o", f"{header}.gch"])
        self._command += ["-include", str(header)] if "__clang__" in macros else []

    def errors(self, statements: str) -> str:
        """Empty if they compile."""
        self._source.write_text(PROGRAM % statements)
        result = subprocess.run([*self._command, "-fsyntax-only", self._source],
                                capture_output=True, text=True)
        return result.stderr if result.returncode != 0 else ""


def faults(compiler: Compiler) -> list[str]:
    refused = dict(WRONG_SHAPES)
    accepted = list(SAFE)
    if compiler.is_gcc_12:
        refused |= dict.fromkeys(AWAITED_TEMPORARIES, "GCC 12 destroys")
    else:
        accepted += AWAITED_TEMPORARIES
    found = []
    if errors := compiler.errors(";\n".join(accepted)):
        found.append(f"Right code was refused:\n{errors}")
    for statement, expected in refused.items():
        errors = compiler.errors(statement)
        lines = len(errors.splitlines())
        print(f"{lines:3} lines: {statement}")
        if expected not in errors or lines > MOST_LINES:
            found.append(f"{statement}\nshould say '{expected}' in {MOST_LINES} lines:\n{errors}")
    return found


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as work:
        sys.exit("\n".join(faults(Compiler(sys.argv[1:], Path(work)))) or 0)
