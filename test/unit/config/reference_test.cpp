#include <doctest/doctest.h>

#include <cstdlib>

#include "base/ascii.hpp"
#include "config/dialects.hpp"
#include "config/duration.hpp"
#include "listeners/table.hpp"
#include "support/paths.hpp"
#include "support/temp_dir.hpp"
#include "unit/config/reading.hpp"

// The tables in the docs follow from those in the code. HADS_UPDATE_DOCS=1 writes them anew.

namespace hads::test {
namespace {

using detail::Setting;

std::string code(std::string_view text) {
  return text.empty() ? "" : "`" + std::string{text} + "`";
}

std::string codeList(std::string_view words, std::string_view separator) {
  std::string list;
  for (const std::string_view word : detail::ascii::words(words))
    list.append(list.empty() ? "" : separator)
        .append(code(std::string{word} + (word.ends_with('.') ? "*" : "")));
  return list;
}

std::string tableRow(std::initializer_list<std::string_view> cells) {
  std::string row = "|";
  for (const std::string_view cell : cells) row.append(" ").append(cell).append(" |");
  return row + "\n";
}

std::string unitOf(const Setting::Alias& alias) {
  return alias.bareUnit == Duration{} ? "" : detail::formatDuration(alias.bareUnit).substr(1);
}

std::string settingsTable(const detail::SettingTable& table) {
  std::string text = "| Key | Values | Default | Meaning |\n|---|---|---|---|\n";
  for (const Setting& setting : table) {
    const std::string unit = unitOf(setting.alias);
    const std::string also = setting.alias.name == setting.name
                                 ? "a bare number, in " + unit
                                 : code(setting.alias.name) + (unit.empty() ? "" : ", in " + unit);
    text += tableRow({code(setting.name), setting.describeType(), code(setting.text()),
                      std::string{setting.help} + (also.empty() ? "" : " Also " + also + ".")});
  }
  return text;
}

std::string notesOn(const detail::DialectKey& row) {
  std::string notes;
  const auto add = [&notes](const std::string& note) {
    notes.append(notes.empty() ? "" : "; ").append(note);
  };
  const auto special = [&](const std::string& value, std::string_view meaning) {
    if (meaning == Setting::Alias::kKeep)
      add(value + " keeps the default");
    else if (!meaning.empty())
      add(value + " means " + code(meaning));
  };
  if (!row.switches.empty())
    add((row.onByDefault ? "off with a false " : "needs ") + codeList(row.switches, " or "));
  if (!row.fallback.empty()) add(code(row.fallback) + " if that is true and this is not set");
  const bool alike = row.alias.ifNegative == row.alias.ifZero;
  special(alike ? "0 or less" : "negative", row.alias.ifNegative);
  if (!alike) special("0", row.alias.ifZero);
  if (row.onlyShortens) add("the shortest limit wins");
  if (row.alias.inverted) add("true and false are swapped");
  return notes;
}

std::string dialectTables(const detail::Dialect& dialect) {
  std::string unchanged;
  std::string text = "| Key | Sets |\n|---|---|\n";
  for (const detail::DialectKey& row : dialect.keys) {
    const std::string unit = unitOf(row.alias);
    const std::string notes = notesOn(row);
    if (row.alias.name == row.setting && unit.empty() && notes.empty()) {
      unchanged += (unchanged.empty() ? "" : ", ") + code(row.setting);
    } else {
      text += tableRow({code(row.alias.name) + (unit.empty() ? "" : " (" + unit + ")"),
                        code(row.setting) + (notes.empty() ? "" : "; " + notes)});
    }
  }
  if (!unchanged.empty()) text.insert(0, "The same in hads: " + unchanged + ".\n\n");
  text += "\n| No effect | Why |\n|---|---|\n";
  for (const detail::SkippedKeys& row : dialect.skippedKeys)
    text += tableRow({codeList(row.keys, ", "),
                      std::string{row.why} + (row.refusedIfTrue ? "; `true` is an error" : "")});
  return text;
}

void checkPage(const std::string& name, const Properties& tables) {
  const std::string path = sourceDir() + "/docs/" + name;
  std::string current = readFile(path);
  for (const auto& [title, table] : tables) {
    const std::string marker = "<!-- generated: " + title + " -->\n";
    REQUIRE(current == Holds{marker});
    const std::size_t start = current.find(marker) + marker.size();
    current.replace(start, current.find("<!-- end -->", start) - start, "\n" + table + "\n");
  }
  if (::secure_getenv("HADS_UPDATE_DOCS") != nullptr) writeFile(path, current);
  CHECK_MESSAGE((readFile(path) == current), name, " is stale: run this with HADS_UPDATE_DOCS=1");
}

TEST_CASE("docs/settings.md lists every setting as the code defines it") {
  NodeConfig node;
  detail::Settings settings = detail::defaultSettings();
  Properties tables{{"node", settingsTable(detail::nodeSettings(node))},
                    {"pool", settingsTable(detail::poolSettings(settings.config.pool))},
                    {"routing", settingsTable(detail::routingSettings(settings))},
                    {"health", settingsTable(detail::healthSettings(settings.config.health))},
                    {"file", settingsTable(detail::fileSettings(settings))},
                    {"control", settingsTable(detail::controlSettings(settings.config.control))}};
  for (detail::ListenerSettings& listener : settings.listeners)
    tables.emplace(detail::ascii::lower(listener.title),
                   settingsTable(listener.rows(listener.values)));
  checkPage("settings.md", tables);
  const std::string page = readFile(sourceDir() + "/docs/settings.md");
  for (const Setting& setting : detail::allSettings(settings))
    CHECK_MESSAGE((page == Holds{"| " + code(setting.name) + " |"}), setting.name);
}

TEST_CASE("docs/migrating.md lists every dialect's keys as the code defines them") {
  Properties tables;
  for (const SettingsDialect each :
       {SettingsDialect::druid, SettingsDialect::hikari, SettingsDialect::dbcp,
        SettingsDialect::c3p0, SettingsDialect::mybatis}) {
    const detail::Dialect dialect = detail::dialectOf(each);
    tables.emplace(dialect.name, dialectTables(dialect));
  }
  checkPage("migrating.md", tables);
}

}  // namespace
}  // namespace hads::test
