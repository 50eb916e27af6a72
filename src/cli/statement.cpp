#include "cli/statement.hpp"

#include <vector>

#include "base/ascii.hpp"
#include "cli/output.hpp"

namespace hads::cli {

Config readConfig(const DatabaseArguments& arguments) {
  if (arguments.url) return Config::fromUrl(*arguments.url);
  // Not passed on, because an error would repeat it with its password.
  const std::string& file = arguments.file;
  if (detail::ascii::contains(file, "://") || detail::ascii::contains(file, "password=") ||
      file.starts_with("sqlite:"))
    throw ConfigError{"-c takes a file, not a URL; give that with --url"};
  return Config::fromFile(file);
}

Config forVisit(Config config) {
  config.control = {};
  config.hooks.log = nullptr;
  return config;
}

std::vector<Event> showNotices(const HighAvailableDataSource& source, Severity least) {
  std::vector<Event> notices = source.events();
  std::erase_if(notices, [least](const Event& event) {
    return event.kind != EventKind::configuration || event.severity < least;
  });
  for (const Event& notice : notices) {
    const bool named = notice.message.find(notice.node) != std::string::npos;
    complain(toString(notice.severity),
             notice.severity == Severity::error ? Style::bad : Style::warning,
             named ? notice.message : notice.node + ": " + notice.message);
  }
  return notices;
}

void checkTarget(HighAvailableDataSource& source, const DatabaseArguments& arguments) {
  if (source.status().clusters.size() <= 1) return;
  try {
    source.tryGetConnection({.target = arguments.node});
  } catch (const UsageError& error) {
    throw UsageError{error.what() + std::string{"\nName one cluster or node with --node."}};
  } catch (const Error&) {
    return;  // The call itself waits for a node, and reports what it meets.
  }
}

void checkStatement(const DatabaseArguments& arguments) {
  if (arguments.sql.find_first_not_of(" \t\r\n") == std::string::npos)
    throw UsageError{"the statement is empty; give one such as 'SELECT 1'"};
  if (!arguments.parameters.empty() && arguments.sql.find_first_of("? \t\n") == std::string::npos)
    throw UsageError{"the statement is one word; put quotes around all of it, as in 'SELECT 1'"};
}

Answer runStatement(HighAvailableDataSource& source, const DatabaseArguments& arguments,
                    const std::stop_token& stop) {
  std::vector<Value> parameters;
  parameters.reserve(arguments.parameters.size());
  for (const std::string& text : arguments.parameters) parameters.push_back(Value::text(text));
  const auto work = [&](Connection& connection) {
    return Answer{std::string{connection.nodeName()}, connection.query(arguments.sql, parameters)};
  };

  const Options options{.target = arguments.node, .timeout = arguments.timeout, .stop = stop};
  if (arguments.read) return source.read(work, options);
  if (arguments.write) return source.write(work, options);

  Connection connection = source.getConnection(options);
  connection.setStopToken(stop);
  if (arguments.timeout) connection.setTimeout(*arguments.timeout);
  Answer answer = work(connection);
  connection.commit();  // With autoCommit=false, the change would be reported and then undone.
  return answer;
}

}  // namespace hads::cli
