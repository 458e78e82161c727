// The server's messages, in words and in JSON.
#pragma once

#include <string>

#include "service/api/json.h"
#include "service/api/wire.h"
#include "service/cli/render/table.h"
#include "threadmill/v1/executor.pb.h"

namespace threadmill::service {

template <typename Enum>
std::string Word(Enum value) {
  return Word(*google::protobuf::GetEnumDescriptor<Enum>(), value);
}

inline std::string JsonLine(const google::protobuf::Message& message) {
  return ToJson(message) + "\n";
}

std::string JsonLines(const auto& messages) {
  std::string lines;
  for (const auto& message : messages) lines += JsonLine(message);
  return lines;
}

inline bool HasEnded(const v1::Task& task) { return task.state() >= v1::TASK_STATE_SUCCEEDED; }
inline bool HasSucceeded(const v1::Task& task) { return task.state() == v1::TASK_STATE_SUCCEEDED; }

// "failed: exited with code 1 (EXIT_CODE)".
std::string Outcome(const v1::Task& task);
// A line for each field that is set, then the attempts and the log.
std::string Details(const v1::Task& task);
// "7 of 10 succeeded, 1 failed", or empty if it has not forked.
std::string ChildrenOf(const v1::Task& task);
Table TableOfTasks();
Table::Row TaskRow(const v1::Task& task);

// Its run state, or "paused".
std::string StateOf(const v1::PoolStats& pool);
std::string CapacityOf(const v1::PoolStats& pool);
std::string MaxSizeOf(const v1::PoolStats& pool);
// What holds its tasks back or refuses them, beside its sizes; empty if nothing does.
std::string LimitsOf(const v1::PoolStats& pool);
std::string PoolTable(const google::protobuf::RepeatedPtrField<v1::PoolStats>& pools);
// A line for each reason why a new task would not start at once.
std::vector<std::string> DescribeAdmissions(const v1::PoolStats& pool);
std::string HandlerTable(const google::protobuf::RepeatedPtrField<v1::Handler>& handlers);
inline bool IsRemoteWorker(const v1::Worker& worker) { return !worker.name().empty(); }
// For a remote worker: its attempts and its slots, as "1/4".
std::string LoadOf(const v1::Worker& worker);
std::string WorkerTable(const google::protobuf::RepeatedPtrField<v1::Worker>& workers);
std::string ScheduleTable(const google::protobuf::RepeatedPtrField<v1::Schedule>& schedules);
std::string ReplicaTable(const google::protobuf::RepeatedPtrField<v1::Replica>& replicas);
// A line for each setting, named as in the configuration.
std::string Settings(const v1::PoolStats& pool);

}  // namespace threadmill::service
