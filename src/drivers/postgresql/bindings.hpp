#pragma once

#include <libpq-fe.h>

#include <span>
#include <string>
#include <vector>

#include "drivers/postgresql/sql_traits.hpp"
#include "hads/value.hpp"

namespace hads::detail::pg {

/// The types that a statement's parameters are declared with.
using Signature = std::vector<Oid>;

/// Whether the signature declares the right types for the values that are not assigned to a column.
/// Those types can change a result, so they must follow from the values alone.
bool matches(const Signature& signature, std::span<const Value> values, const SqlTraits& traits);

/// Changes the signature to take these values. False if it already did. A value that is assigned to
/// a column ends up the same under a wider type, as NULL does under any, so such a type is kept.
bool adapt(Signature& signature, std::span<const Value> values, const SqlTraits& traits);

/// Throws `ConversionError` for a value that PostgreSQL cannot be given.
void requireBindable(std::span<const Value> values);

/// Values in the arrays that libpq takes. It keeps its memory from one use to the next.
class Bindings {
 public:
  /// The values must be bindable, and outlive the use of the arrays.
  void assign(std::span<const Value> values);

  int count() const noexcept { return static_cast<int>(pointers_.size()); }
  const char* const* values() const noexcept { return pointers_.data(); }
  const int* lengths() const noexcept { return lengths_.data(); }
  const int* formats() const noexcept { return formats_.data(); }

  /// About how many bytes the values take in a message.
  std::size_t size() const noexcept;

  /// Gives back the memory of an unusually large value or number of values.
  void trim() noexcept;

 private:
  std::string text_;
  std::vector<const char*> pointers_;
  std::vector<int> lengths_;
  std::vector<int> formats_;
};

}  // namespace hads::detail::pg
