#include "hads/sql.hpp"

#include <cstdint>
#include <memory>

namespace hads {

void Sql::keep(std::string_view text, detail::Parameters values) {
  // One allocation holds the values, then the statement's text, then theirs.
  std::size_t size = values.size_bytes() + text.size();
  for (const Value& value : values) size += value.hasText() ? value.asText().size() : 0;
  static_assert(alignof(Value) <= alignof(std::uint64_t));
  // NOLINTNEXTLINE(*-avoid-c-arrays): its length is known only now.
  auto storage = std::make_shared_for_overwrite<std::uint64_t[]>(size / sizeof(std::uint64_t) + 1);
  auto* const first = reinterpret_cast<Value*>(storage.get());
  char* end = reinterpret_cast<char*>(first + values.size());
  const auto append = [&end](std::string_view part) {
    const std::string_view copy{end, part.copy(end, part.size())};
    end += copy.size();
    return copy;
  };
  const auto keptForm = [&append](const Value& value) {
    using detail::ValueAccess;
    if (!value.hasText()) return value;
    return ValueAccess::withText(value.type(), ValueAccess::shapeOf(value), append(value.asText()));
  };

  text_ = append(text);
  // These own nothing, so they need no destructor.
  for (std::size_t i = 0; i < values.size(); ++i) std::construct_at(first + i, keptForm(values[i]));
  arguments_ = {first, values.size()};
  storage_ = std::move(storage);
}

}  // namespace hads
