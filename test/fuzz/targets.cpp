#include "fuzz/targets.hpp"

#include <algorithm>
#include <array>
#include <stdexcept>

#include "base/ascii.hpp"
#include "base/text.hpp"
#include "config/config_file.hpp"
#include "config/json.hpp"
#include "config/node_check.hpp"
#include "config/recipe.hpp"
#include "control/reply.hpp"
#include "drivers/built_in.hpp"
#include "drivers/mariadb/errors.hpp"
#include "drivers/sqlite/result_codes.hpp"
#include "endpoint/expansion.hpp"
#include "endpoint/host_list.hpp"
#include "endpoint/url.hpp"
#include "hads/list.hpp"
#include "listeners/dns/service.hpp"
#include "listeners/table.hpp"
#include "listeners/zookeeper/znode_format.hpp"
#include "session/lists.hpp"
#include "sqltext/copy_text.hpp"
#include "sqltext/scanner.hpp"

namespace hads::fuzz {
namespace {

using namespace detail;

void expect(bool holds, const char* promise) {
  if (!holds) throw std::logic_error{std::string{"not true: "} + promise};
}

void expectPrintable(std::string_view text) {
  while (!text.empty()) {
    const std::string_view line = ascii::takeUntil(text, '\n');
    expect(printable(line) == line, "a message is safe on a terminal");
  }
}

template <class Action>
void refusedOrRead(Action action) {
  try {
    action();
  } catch (const ConfigError& error) {
    expectPrintable(error.what());
  }
}

/// With no file's name, so that references stay text and read nothing.
void readAsSettings(std::string_view text) {
  refusedOrRead([&] {
    const FileContent content = readContent(text, {.defaults = defaultSettings()});
    for (const std::string& warning : content.warnings) expectPrintable(warning);
    try {
      checkSettings(content.settings.config);
      for (const NodeConfig& node : content.nodes)
        checkEachHost(node, content.settings.config.pool);
    } catch (const ConfigError&) {
      expect(false, "a data source takes what a file gave");
    }
  });
}

void properties(std::string_view input) {
  readAsSettings(input);
  refusedOrRead([&] {
    Properties read;
    for (const Entry& entry : parseProperties(input)) read[entry.key] = entry.value;
    Properties again;
    for (const Entry& entry : parseProperties(writeProperties(read)))
      again[entry.key] = entry.value;
    expect(again == read, "written properties read back");
  });
}

void json(std::string_view input) {
  readAsSettings(input);
  refusedOrRead([&] {
    const std::vector<Entry> entries = parseJson(input);
    expect(std::ranges::is_sorted(entries, {}, &Entry::line), "lines only grow");
  });
}

void dialects(std::string_view input) {
  using enum SettingsDialect;
  for (const SettingsDialect dialect : {hads, druid, hikari, dbcp, c3p0, mybatis})
    refusedOrRead([&] {
      const Recipe recipe =
          readRecipe(parseProperties(input), {.defaults = defaultSettings()}, {.dialect = dialect});
      expect(recipe.kind == SourceKind::highAvailable || recipe.content.nodes.size() == 1,
             "a pool has one node");
    });
}

void url(std::string_view input) {
  refusedOrRead([&] { checkNode({.name = "a", .url = std::string{input}}, {}); });
  refusedOrRead([&] {
    const Endpoint endpoint = parseUrl(input);
    const Endpoint shown = parseUrl(displayUrl(endpoint));
    expect(shown.password.empty(), "the URL that is shown has no password");
  });
  if (!ascii::contains(input, "${file:")) refusedOrRead([&] { expandUrl(input, ""); });
  if (ascii::contains(input, {"\0", 1})) return;
  expect(parseUrl("mysql://u:" + percentEncode(input) + "@h/d").password == input,
         "an encoded password reads back");
}

void hosts(std::string_view input) {
  refusedOrRead([&] {
    for (const UrlHost& host : splitHosts(input)) {
      expectPrintable(host.label);
      const std::vector<UrlHost> again = splitHosts(host.url);
      expect(again.size() == 1 && again.front().label == host.label,
             "the URL of one host names that host alone");
    }
  });
  refusedOrRead([&] { expect(!Config::fromUrl(input).nodes.empty(), "a URL gives a node"); });
}

void dnsAnswer(std::string_view input) {
  const std::vector<unsigned char> message{input.begin(), input.end()};
  for (const char* name : {"_db._tcp.test", "db.test"}) {
    dns::Service service{{.name = name, .urlTemplate = "mysql://${host}/d"}};
    const dns::Lookup lookup = service.lookUp([&](const std::vector<dns::Question>& questions) {
      std::vector<dns::Answer> answers;
      answers.reserve(questions.size());
      for (const dns::Question& each : questions)
        answers.push_back(dns::parseAnswer(message, each.type));
      return answers;
    });
    for (const NodeConfig& node : lookup.nodes) {
      const Endpoint endpoint = parseUrl(node.url);
      expect(endpoint.database == "d" && endpoint.username.empty() && endpoint.parameters.empty(),
             "a record changes nothing but the host");
    }
  }
}

void znode(std::string_view input) {
  const zookeeper::ZnodeFormat format{
      {.prefix = "ha", .urlTemplate = "jdbc:mysql://${host}:${port}/${database}"}};
  refusedOrRead([&] {
    const std::optional<Properties> fields = format.fieldsOf(input);
    if (!fields) return;
    const Endpoint endpoint = resolveEndpoint(format.nodeOf("a", *fields));
    expect(endpoint.remote || (endpoint.scheme == "mysql" && endpoint.parameters.empty()),
           "only the template's URL is trusted, and no value adds a parameter to it");
  });
}

void placeholders(std::string_view input) {
  const auto marks = static_cast<std::size_t>(std::ranges::count(input, '?'));
  for (const SqlDialect dialect :
       {SqlDialect::standard, SqlDialect::sqlite, SqlDialect::postgresql, SqlDialect::mysql}) {
    for (const bool backslashes : {false, true}) {
      const SqlScan scan = scanSql(input, dialect, backslashes);
      expect(scan.parameters <= marks || ascii::contains(input, "$"),
             "each placeholder is a question mark or has a number");
      expect(marks > 0 || scan.text == input, "SQL without placeholders is sent as it is");
      redactSql(input, dialect, backslashes);
    }
  }
}

template <class Element>
void readAsArray(std::string_view input) {
  using Elements = std::vector<std::optional<Element>>;
  const std::optional<Elements> read = fromValue<Elements>(Value::text(input));
  if (read) expect(fromValue<Elements>(toValue(*read)) == read, "an array reads back");
}

void arrays(std::string_view input) {
  readAsArray<bool>(input);
  readAsArray<std::int64_t>(input);
  readAsArray<Bytes>(input);
  readAsArray<Date>(input);
  fromValue<std::vector<float>>(Value::text(input));
  fromValue<std::vector<Timestamp>>(Value::text(input));
  if (ascii::contains(input, {"\0", 1})) return;
  readAsArray<std::string>(input);
  const std::vector<std::string> twice(2, std::string{input});
  expect(fromValue<std::vector<std::string>>(toValue(twice)) == twice, "any text is one element");
}

void lists(std::string_view input) {
  const List list{std::vector<std::string>(input.size() % 4, "item")};
  const std::array values{toValue(list), Value::integer(1)};
  for (const SqlDialect dialect : {SqlDialect::sqlite, SqlDialect::postgresql, SqlDialect::mysql}) {
    std::optional<ExpandedStatement> expanded;
    try {
      expanded = expandLists(input, values, dialect, false);
    } catch (const UsageError&) {
      continue;
    }
    expect(!needExpansion(expanded->values, dialect), "no list is left");
    const SqlScan before = scanSql(input, dialect, false);
    const SqlScan after = scanSql(expanded->sql, dialect, false);
    expect(after.parameters + values.size() == before.parameters + expanded->values.size(),
           "each added value has a placeholder");
  }
}

void errorMessages(std::string_view input) {
  const auto expectWithin = [input](const SqlError::Details& details) {
    expect(details.constraint.size() + details.table.size() + details.column.size() <= input.size(),
           "the names are parts of the message");
  };
  for (const unsigned code : {1048U, 1062U, 1364U, 1366U, 1452U, 3819U, 4025U}) {
    for (const auto flavour : {mariadb::Flavour::mariadb, mariadb::Flavour::mysql}) {
      expectWithin(mariadb::detailsOf({code, "23000", std::string{input}}, flavour));
    }
  }
  // SQLite's codes for a failed check, a duplicate, and a value of the wrong type.
  for (const int code : {275, 2067, 3091})
    expectWithin(sqlite::errorFor(code, input, "").details());
}

void copyText(std::string_view input) {
  std::vector<char> line{input.begin(), input.end()};
  std::size_t decoded = 0;
  for (CopyLineReader fields{line}; !fields.atEnd();)
    decoded += fields.next().value_or("").size() + 1;
  expect(decoded <= input.size(), "the fields of a line are no longer than the line");
  if (const auto place = findCopyPlace(input, "t"))
    expect(input.ends_with(place->rest), "a row's place is part of the context");

  std::vector<char> field(2 * input.size() + 1);
  char* const end = writeCopyField(input, field.data());
  expect((end == nullptr) == (input.find('\0') != std::string_view::npos), "only NUL is refused");
  if (end == nullptr) return;
  *end = '\n';
  CopyLineReader reader{{field.data(), end + 1}};
  expect(reader.next() == input && reader.atEnd(), "any text reads back as one field");
}

void token(std::string_view input) {
  for (const char* scheme : {"sqlite", "postgresql", "mysql"}) {
    std::string_view wanted = input;
    const std::string_view server = ascii::takeUntil(wanted, '\n');
    findDriver(scheme)->compare(server, wanted);
  }
  try {
    const WriteToken parsed = WriteToken::parse(input);
    expect(parsed.text() == input && ascii::isWord(input, ".-_"), "a token fits a cookie");
  } catch (const UsageError& error) {
    expectPrintable(error.what());
  }
}

void controlMessage(std::string_view input) {
  const auto parsed = control::parseRequest(input);
  if (const auto* request = std::get_if<control::Request>(&parsed))
    expect(std::get<control::Request>(control::parseRequest(encode(*request))) == *request,
           "a request reads back");
  std::optional<control::Reply> reply;
  try {
    reply = control::parseReply(input);
  } catch (const Error& error) {
    expectPrintable(error.what());
  }
  if (reply) control::parseReply(encode(*reply));
}

constexpr auto kTargets = std::to_array<Target>({
    {"properties", properties},
    {"json", json},
    {"dialects", dialects},
    {"url", url},
    {"hosts", hosts},
    {"dns", dnsAnswer},
    {"znode", znode},
    {"placeholders", placeholders},
    {"arrays", arrays},
    {"lists", lists},
    {"errors", errorMessages},
    {"copy", copyText},
    {"token", token},
    {"control", controlMessage},
});

}  // namespace

std::span<const Target> targets() { return kTargets; }

}  // namespace hads::fuzz
