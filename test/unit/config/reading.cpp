#include "unit/config/reading.hpp"

#include <cstdlib>

#include "listeners/table.hpp"

namespace hads::test {

detail::FileContent contentOf(std::string_view text, const std::string& name) {
  return detail::readContent(
      text, {.name = name, .absolutePath = "/conf/" + name, .defaults = detail::defaultSettings()});
}

detail::Recipe recipeOf(SettingsDialect dialect, const std::string& text,
                        const std::string& prefix) {
  return detail::readRecipe(detail::parseProperties(text),
                            {.name = "db.properties",
                             .absolutePath = "/conf/db.properties",
                             .defaults = detail::defaultSettings()},
                            {.dialect = dialect, .keyPrefix = prefix});
}

std::string changes(const PoolConfig& from, const PoolConfig& to) {
  const Properties before = detail::toProperties(from);
  std::string text;
  for (const auto& [name, value] : detail::toProperties(to))
    if (before.at(name) != value)
      text.append(text.empty() ? "" : " ").append(name).append("=").append(value);
  return text;
}

std::string faultOf(const std::function<void()>& action) {
  try {
    action();
  } catch (const ConfigError& error) {
    return error.what();
  }
  return "no fault";
}

std::string faultOfText(std::string_view text, const std::string& name) {
  return faultOf([&] { contentOf(text, name); });
}

std::string namesOf(const std::vector<NodeConfig>& nodes) {
  std::string names;
  for (const NodeConfig& node : nodes) names.append(names.empty() ? "" : " ").append(node.name);
  return names;
}

std::string linesOf(const std::vector<std::string>& lines) {
  std::string text;
  for (const std::string& line : lines) text.append(text.empty() ? "" : "\n").append(line);
  return text;
}

// NOLINTBEGIN(concurrency-mt-unsafe)
Variable::Variable(const char* name, const char* value) : name_{name} { ::setenv(name, value, 1); }
Variable::~Variable() { ::unsetenv(name_); }
// NOLINTEND(concurrency-mt-unsafe)

}  // namespace hads::test
