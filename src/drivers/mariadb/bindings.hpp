#pragma once

#include <mysql.h>

#include <cstdint>
#include <span>
#include <vector>

#include "hads/value.hpp"

namespace hads::detail::mariadb {

/// An upper bound on what the values take in a request.
std::size_t requestSize(std::span<const Value> values) noexcept;

/// Parameters as the client library wants them. They point into the values and into this object.
/// A value that the server cannot store throws `ConversionError`.
class Bindings {
 public:
  MYSQL_BIND* forRow(std::span<const Value> values);

  /// How many of the first rows can be sent together: one, and those after it that have the same
  /// type in each column, can be bound, and fit within `bytes`.
  static std::size_t rowsAlike(std::span<const Value> values, std::size_t width, std::size_t bytes);
  /// For rows that are alike, column by column.
  MYSQL_BIND* forRows(std::span<const Value> values, std::size_t width);

  /// Frees the arrays if they have grown large.
  void shrink() noexcept;

 private:
  /// An array of these is an array of any of its members, as the library steps through it.
  union Slot {
    std::int64_t integer;
    double real;
    const void* pointer;
  };

  void allocate(std::span<const Value> values, std::size_t width);
  /// False if the slot holds the value itself rather than a pointer to it.
  bool store(const Value& value, std::size_t place, std::size_t column);

  std::vector<MYSQL_BIND> binds_;
  std::vector<Slot> slots_;
  std::vector<unsigned long> lengths_;
  std::vector<char> indicators_;
  std::vector<MYSQL_TIME> times_;
};

/// Whether arrays of pointers and of numbers have the same stride, as `forRows` needs.
inline constexpr bool kCanBindRows = sizeof(void*) == sizeof(std::int64_t);

}  // namespace hads::detail::mariadb
