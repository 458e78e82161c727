// From a connection string to what libpq is given.

#pragma once

#include <string>

#include "service/model/request.h"

namespace threadmill::service::postgres {

struct ConnectionOptions {
  // For a string that libpq can parse. What it says overrides `defaults`.
  static ConnectionOptions From(const std::string& url, StringMap defaults);

  StringMap keywords;
  // Taken out of `options`, which PgBouncer refuses or drops. Empty if none was given.
  std::string search_path = {};
};

}  // namespace threadmill::service::postgres
