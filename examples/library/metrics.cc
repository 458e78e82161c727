// Exports a pool through the program's own Prometheus exposer or registry.
#include <iostream>
#include <memory>

#include <prometheus/exposer.h>
#include <prometheus/registry.h>

#include "threadmill/pool_collector.h"
#include "threadmill/thread_pool_executor.h"

int main() {
  prometheus::Exposer exposer("127.0.0.1:0");  // A real program would name a port.
  prometheus::Registry registry;

  const std::shared_ptr pool = threadmill::ThreadPoolExecutor::Create({.name = "resize"}).value();
  const auto collector = std::make_shared<threadmill::PoolCollector>();
  if (const absl::Status added = collector->Add(pool); !added.ok()) std::cerr << added << '\n';
  exposer.RegisterCollectable(collector);  // Each scrape now takes a snapshot.

  pool->Submit([] {}).Wait();
  collector->CopyTo(registry);  // Or this before each push, if a registry is all you can export.

  for (const prometheus::MetricFamily& family : registry.Collect()) {
    if (family.name != "threadmill_pool_completed_tasks_total") continue;
    const prometheus::ClientMetric& sample = family.metric.front();
    std::cout << sample.label.front().value << " completed " << sample.counter.value << '\n';
  }
  // Prints: resize completed 1
}
