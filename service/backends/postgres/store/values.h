// Statements, with their arguments and the rows that they return, in PostgreSQL's binary format.
#pragma once

#include <libpq-fe.h>

#include <chrono>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/time/time.h"
#include "service/base/big_endian.h"
#include "threadmill/duration.h"

namespace threadmill::service::postgres {

// PostgreSQL counts microseconds from the year 2000.
inline constexpr absl::Time kEpoch = absl::FromUnixSeconds(946'684'800);

// Rounded up, so that a wait is never cut short or turned into "none".
inline std::int64_t Microseconds(Duration span) {
  return std::chrono::ceil<std::chrono::microseconds>(span).count();
}

// A time of the database's clock, for code that takes a `Deadline`. It is not comparable with this
// process's clock.
inline Deadline AsDeadline(absl::Time time) {
  return Deadline(absl::ToChronoNanoseconds(time - absl::UnixEpoch()));
}
inline absl::Time AsTime(Deadline time) {
  return time == Deadline::min() ? absl::UnixEpoch()
                                 : absl::UnixEpoch() + absl::FromChrono(time.time_since_epoch());
}

// One argument, with its type's number in the catalogue.
struct Value {
  Oid type;
  std::string bytes = {};
};

inline Value Bigint(std::int64_t number) {
  Value value = {20};
  AppendBigEndian(value.bytes, number, 8);
  return value;
}
inline Value Bytea(std::string bytes) { return {17, std::move(bytes)}; }
// Only for the server's own names. What comes from a client is `Bytea`.
inline Value Text(std::string text) { return {25, std::move(text)}; }
inline Value Timestamp(absl::Time time) {
  return {1184, Bigint(absl::ToInt64Microseconds(time - kEpoch)).bytes};  // Infinities too.
}
inline Value Interval(Duration span) {
  return {1186, Bigint(Microseconds(span)).bytes + std::string(8, '\0')};  // No days or months.
}

// An array of `element(item)` for each of `items`.
template <typename Range, typename F>
Value Array(Oid array_type, Oid element_type, const Range& items, F element) {
  Value array = {array_type};
  // One dimension, no nulls, the type, the length and the first index.
  for (const std::size_t word :
       std::initializer_list<std::size_t>{1, 0, element_type, std::size(items), 1}) {
    AppendBigEndian(array.bytes, word, 4);
  }
  for (const auto& item : items) {
    const auto& bytes = element(item);
    AppendBigEndian(array.bytes, bytes.size(), 4);
    array.bytes += bytes;
  }
  return array;
}

template <typename Range, typename F = std::identity>
Value Bigints(const Range& items, F number = {}) {
  return Array(1016, 20, items, [&](const auto& item) { return Bigint(number(item)).bytes; });
}
template <typename Range, typename F = std::identity>
Value Byteas(const Range& items, F bytes = {}) {
  return Array(1001, 17, items, bytes);
}
// For a statement that picks elements by index. PostgreSQL walks to each from the first, unless it
// is past the end. So empty ones are left off the end, and read as NULL.
template <typename Range, typename F = std::identity>
Value SparseByteas(const Range& items, F bytes = {}) {
  std::span kept(items);
  while (!kept.empty() && std::string_view(bytes(kept.back())).empty())
    kept = kept.first(kept.size() - 1);
  return Byteas(kept, bytes);
}
template <typename Range, typename F>
Value Timestamps(const Range& items, F time) {
  return Array(1185, 1184, items, [&](const auto& item) { return Timestamp(time(item)).bytes; });
}

template <typename Range>
Value Texts(const Range& items) {
  return Array(1009, 25, items, std::identity());
}

// Reads one row from left to right. NULL reads as 0, as empty or as no time.
class Row {
 public:
  Row(const PGresult* result, int row) : result_(result), row_(row) {}

  // A bigint, or a boolean or narrower integer that is not negative.
  std::int64_t Integer() { return static_cast<std::int64_t>(ReadBigEndian(Next())); }
  std::string Bytes() { return std::string(Next()); }
  std::optional<absl::Time> Time() {
    const std::string_view bytes = Next();
    if (bytes.empty()) return std::nullopt;
    return kEpoch + absl::Microseconds(static_cast<std::int64_t>(ReadBigEndian(bytes)));
  }

  // A row is also the iterator over its `Rows`.
  Row operator*() const { return *this; }
  void operator++() { ++row_; }
  bool operator==(const Row&) const = default;

 private:
  std::string_view Next() {
    const int column = column_++;
    return {PQgetvalue(result_, row_, column),
            static_cast<std::size_t>(PQgetlength(result_, row_, column))};
  }

  const PGresult* result_;
  int row_;
  int column_ = 0;
};

class Rows {
 public:
  explicit Rows(PGresult* result) : result_(result, PQclear) {}

  int size() const { return PQntuples(get()); }
  Row operator[](int row) const { return {get(), row}; }
  Row begin() const { return (*this)[0]; }
  Row end() const { return (*this)[size()]; }
  const PGresult* get() const { return result_.get(); }

 private:
  std::unique_ptr<PGresult, void (*)(PGresult*)> result_;
};

struct Argument {
  const char* name;
  mutable Value value;  // So that it can be moved out of a braced list.
};

class Arguments : public std::vector<Argument> {
 public:
  Arguments() = default;
  Arguments(std::initializer_list<Argument> list) {
    for (const Argument& argument : list) push_back({argument.name, std::move(argument.value)});
  }
};

// Replaces each `@name` with that argument's `$n`, and each `{NAME}` with a constant, such as the
// state `{QUEUED}`. States must be literals, or the planner could not use the partial indexes.
std::string ExpandStatement(const char* sql, const Arguments& arguments);

}  // namespace threadmill::service::postgres
