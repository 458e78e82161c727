#include "service/base/log.h"

#include <array>
#include <cstdio>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"

namespace threadmill::service {

void Log(Level level, const char* message, std::initializer_list<LogField> fields) {
  constexpr std::array kLevels = {"info", "warning", "error"};
  std::string line = absl::StrCat(
      R"({"time":")", absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ", absl::Now(), absl::UTCTimeZone()),
      R"(","level":")", kLevels.at(static_cast<std::size_t>(level)), R"(","message":)",
      JsonString(message));
  for (const LogField& field : fields) absl::StrAppend(&line, ",\"", field.key, "\":", field.json);
  line += "}\n";
  std::fwrite(line.data(), 1, line.size(), stderr);
}

}  // namespace threadmill::service
