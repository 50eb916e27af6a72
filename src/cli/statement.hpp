#pragma once

#include <stop_token>
#include <string>

#include "cli/commands.hpp"
#include "hads/high_available_data_source.hpp"

namespace hads::cli {

struct Answer {
  std::string node;
  ResultSet rows;
};

/// Reads the file of `-c`. Throws `ConfigError`.
Config readConfig(const DatabaseArguments& arguments);
/// Leaves out the control endpoint, which the running application holds, and the log.
Config forVisit(Config config);
/// Prints what the data source had to say about its configuration, and returns it.
std::vector<Event> showNotices(const HighAvailableDataSource& source, Severity least);

/// Throws `UsageError` if there are several clusters and the arguments do not settle on one.
void checkTarget(HighAvailableDataSource& source, const DatabaseArguments& arguments);

/// Throws `UsageError` if the shell has plainly split or emptied the statement.
void checkStatement(const DatabaseArguments& arguments);

/// Runs the arguments' statement once, as `read`, as `write` or on any node.
Answer runStatement(HighAvailableDataSource& source, const DatabaseArguments& arguments,
                    const std::stop_token& stop);

}  // namespace hads::cli
