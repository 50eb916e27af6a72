#pragma once

#include <functional>
#include <ostream>
#include <string>
#include <string_view>
#include <vector>

#include "config/recipe.hpp"

namespace hads::test {

/// The text as the file `name` in the folder `/conf`, which is never looked at.
detail::FileContent contentOf(std::string_view text, const std::string& name = "db.properties");

/// The same for the factory.
detail::Recipe recipeOf(SettingsDialect dialect, const std::string& text,
                        const std::string& prefix = {});

/// The pool settings that differ between the two, as `name=value name=value`.
std::string changes(const PoolConfig& from, const PoolConfig& to);

/// The message of the `ConfigError` that is thrown, or "no fault".
std::string faultOf(const std::function<void()>& action);
std::string faultOfText(std::string_view text, const std::string& name = "db.properties");

/// Joined by spaces.
std::string namesOf(const std::vector<NodeConfig>& nodes);
std::string linesOf(const std::vector<std::string>& lines);

/// Makes a failed comparison show both sides: `CHECK(message == Holds{"part"})`.
struct Holds {
  std::string part;

  friend bool operator==(const std::string& text, const Holds& holds) {
    return text.find(holds.part) != std::string::npos;
  }
  friend std::ostream& operator<<(std::ostream& out, const Holds& holds) {
    return out << "..." << holds.part << "...";
  }
};

/// Sets an environment variable while it lives. No other thread may run meanwhile.
class Variable {
 public:
  Variable(const char* name, const char* value);
  Variable(const Variable&) = delete;
  Variable& operator=(const Variable&) = delete;
  ~Variable();

 private:
  const char* name_;
};

}  // namespace hads::test
