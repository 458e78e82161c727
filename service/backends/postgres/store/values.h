// A statement's arguments and the rows that it returns, in PostgreSQL's binary format.
#pragma once

#include <libpq-fe.h>

#include <bit>
#include <chrono>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/time/time.h"
#include "service/base/big_endian.h"
#include "threadmill/duration.h"

namespace threadmill::service::postgres {

// PostgreSQL counts microseconds from the year 2000.
inline constexpr absl::Time kEpoch = absl::FromUnixSeconds(946'684'800);

// A time of the database's clock, for code that takes a `Deadline`. It is not comparable with this
// process's clock.
inline Deadline AsDeadline(absl::Time time) {
  return Deadline(absl::ToChronoNanoseconds(time - absl::UnixEpoch()));
}
inline absl::Time AsTime(Deadline time) {
  return absl::UnixEpoch() + absl::FromChrono(time.time_since_epoch());
}

// Only for the server's own names. Any other string is sent as bytea.
struct Text {
  std::string value;
};

// Where a row is, for as long as the transaction has it locked.
struct RowAddress {
  std::uint64_t ctid = 0;
};

// A type's number in the catalogue, and that of its array type.
struct Type {
  Oid element;
  Oid array;
};

// Each `Encode` appends a value to `out`, and returns its type.
template <std::integral T>
Type Encode(T number, std::string& out) {
  constexpr bool kIsBoolean = std::is_same_v<T, bool>;
  AppendBigEndian(out, number, kIsBoolean ? 1 : 8);
  return kIsBoolean ? Type{16, 1000} : Type{20, 1016};
}
inline Type Encode(double number, std::string& out) {
  Encode(std::bit_cast<std::int64_t>(number), out);
  return {701, 1022};
}
inline Type Encode(std::string_view bytes, std::string& out) {
  out += bytes;
  return {17, 1001};
}
inline Type Encode(const Text& text, std::string& out) {
  out += text.value;
  return {25, 1009};
}
inline Type Encode(absl::Time time, std::string& out) {
  Encode(absl::ToInt64Microseconds(time - kEpoch), out);  // Infinities too.
  return {1184, 1185};
}
// Rounded up, so that a wait is never cut short or turned into "none".
inline Type Encode(Duration span, std::string& out) {
  Encode(std::chrono::ceil<std::chrono::microseconds>(span).count(), out);
  Encode(0, out);  // No days or months.
  return {1186, 1187};
}
inline Type Encode(RowAddress address, std::string& out) {
  AppendBigEndian(out, address.ctid, 6);
  return {27, 1010};
}

struct Value {
  Value() = default;
  template <typename T>
  Value(const T& value) : type(Encode(value, bytes).element) {}  // NOLINT(*-explicit-*)

  std::string bytes;
  Oid type = 0;
};

// An array of `element(item)` for each of `items`. An empty `std::optional` is NULL.
template <typename Range, typename F = std::identity>
Value Array(const Range& items, F element = {}) {
  using Element = std::remove_cvref_t<std::invoke_result_t<F, decltype(*std::begin(items))>>;
  using Optional = decltype(std::optional(std::declval<Element>()));
  Value array;
  std::string& out = array.bytes;
  const Type type = Encode(typename Optional::value_type(), out);
  array.type = type.array;
  out.clear();
  // One dimension, a flag that is ignored, the type, the length and the first index.
  for (const std::size_t word :
       std::initializer_list<std::size_t>{1, 0, type.element, std::size(items), 1}) {
    AppendBigEndian(out, word, 4);
  }
  for (const auto& item : items) {
    const Element& value = std::invoke(element, item);
    const std::size_t start = out.append(4, '\xff').size();  // The length of a NULL.
    if constexpr (std::is_same_v<Element, Optional>) {
      if (!value) continue;
      Encode(*value, out);
    } else {
      Encode(value, out);
    }
    const std::size_t length = out.size() - start;
    for (int i = 0; i < 4; ++i) out[start - 1 - i] = static_cast<char>(length >> (8 * i));
  }
  return array;
}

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

// The rows of one statement, which are read one at a time, by the names of their columns. NULL, or
// a column that the statement lacks, reads as 0, as empty or as no time.
class Row {
 public:
  explicit Row(PGresult* result) : result_(result, PQclear) {}

  // Moves to the first row, and then to each next one. Returns false at the end.
  bool Next() { return ++index_ < PQntuples(result_.get()); }

  bool Has(const char* name) const {
    return Column(name) >= 0 && PQgetisnull(result_.get(), index_, Column(name)) == 0;
  }
  std::string_view View(const char* name) const {
    const int column = Column(name);
    if (column < 0) return {};
    return {PQgetvalue(result_.get(), index_, column),
            static_cast<std::size_t>(PQgetlength(result_.get(), index_, column))};
  }
  std::string Bytes(const char* name) const { return std::string(View(name)); }
  std::int64_t Bigint(const char* name) const {
    return static_cast<std::int64_t>(ReadBigEndian(View(name).substr(0, 8)));
  }
  int Integer(const char* name) const { return static_cast<int>(Bigint(name)); }
  bool Boolean(const char* name) const { return Bigint(name) != 0; }
  // For an interval with no days or months.
  Duration Interval(const char* name) const { return std::chrono::microseconds(Bigint(name)); }
  std::optional<absl::Time> Time(const char* name) const {
    return Has(name) ? std::optional(kEpoch + absl::Microseconds(Bigint(name))) : std::nullopt;
  }
  std::optional<RowAddress> Address() const {
    return Has("address") ? std::optional(RowAddress{ReadBigEndian(View("address"))})
                          : std::nullopt;
  }

  const PGresult* result() const { return result_.get(); }

 private:
  int Column(const char* name) const {
    const auto [entry, is_new] = columns_.try_emplace(name);
    if (is_new) entry->second = PQfnumber(result_.get(), name);
    return entry->second;
  }

  std::unique_ptr<PGresult, void (*)(PGresult*)> result_;
  int index_ = -1;
  mutable absl::flat_hash_map<const char*, int> columns_;  // By the address of the name.
};

}  // namespace threadmill::service::postgres
