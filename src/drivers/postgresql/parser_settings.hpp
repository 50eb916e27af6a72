#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "hads/value.hpp"
#include "sqltext/tokens.hpp"

namespace hads::detail::pg {

/// Whether it bears on how the server parses a statement.
bool isParserSetting(std::string_view name) noexcept;

/// Whether SQL may change how the server parses later statements: the role, the search path, or a
/// setting by which it reads literals. The server reports few of these, and none at once.
class ParserEffect {
 public:
  ParserEffect() = default;
  /// For a statement or a script.
  explicit ParserEffect(const SqlTokens& sql);

  bool appliesTo(std::span<const Value> arguments) const noexcept;
  bool callsUnknownFunction() const noexcept { return callsUnknown_; }

 private:
  void readCall(const SqlTokens& sql, std::size_t at);

  bool setsParserSetting_ = false;
  bool callsUnknown_ = false;
  /// The arguments that name a setting for `set_config`.
  std::vector<std::size_t> settingNames_;
};

}  // namespace hads::detail::pg
