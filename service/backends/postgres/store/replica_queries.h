// The statements of sql/replicas.sql.
#pragma once

#include <string>

#include "service/backends/backend.h"
#include "service/backends/postgres/store/connection.h"

namespace threadmill::service::postgres {

// It also deletes the reports of replicas that have gone.
inline void StoreReport(Connection& connection, const std::string& instance,
                        const std::string& report) {
  connection.Add("store_report", {{"instance", Text{instance}}, {"report", report}});
  connection.Add("delete_old_reports");
}

inline Pending<ReplicaReport> ReadOtherReports(Connection& connection,
                                               const std::string& instance) {
  return connection.Query("read_other_reports", {{"instance", Text{instance}}}, [](const Row& row) {
    const absl::Duration age = *row.Time("clock_time") - *row.Time("report_time");
    return ReplicaReport{row.Bytes("report"), absl::ToChronoNanoseconds(age)};
  });
}

}  // namespace threadmill::service::postgres
