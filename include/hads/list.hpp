#pragma once

#include <ranges>
#include <string>

#include "hads/conversion.hpp"
#include "hads/export.hpp"
#include "hads/value.hpp"

namespace hads {

/// The argument for `IN (?)` or `NOT IN (?)`: any number of values, or none, for one placeholder.
/// A plain value that owns copies of its items.
///
///     conn.query("SELECT name FROM users WHERE id IN (?)", hads::List{ids});
class HADS_API List {
 public:
  /// Takes any range of a type that can be bound.
  template <std::ranges::input_range Items>
  explicit List(Items&& items) {
    for (auto&& item : items) add(detail::toValue<std::ranges::range_value_t<Items>>(item));
  }

 private:
  template <class T>
  friend Value detail::toValue(const T& from, std::string&& scratch);

  void add(const Value& item);
  Value packed() const noexcept {
    return detail::ValueAccess::withText(Type::text, detail::Shape::list, items_);
  }

  std::string items_;
};

}  // namespace hads
