#include <algorithm>
#include <cstdio>

#include "cli/command_line.hpp"
#include "cli/commands.hpp"
#include "cli/json.hpp"
#include "cli/output.hpp"
#include "hads/error.hpp"

namespace hads::cli {
namespace {

int fail(const std::exception& error, int exitCode, bool json) {
  std::string message = error.what();
  if (dynamic_cast<const OutcomeUnknown*>(&error) != nullptr)
    message += "\nLook in the database before you run it again.";
  complain("error", Style::bad, message);
  if (json) std::fputs(Json::object({{"error", message}}).line().c_str(), stdout);
  return exitCode;
}

int runCommandLine(const std::vector<std::string>& words) {
  // Looked for here, because the parser may fail before it gets that far.
  const auto end = std::ranges::find(words, "--");
  const bool json = std::find(words.begin(), end, "--json") != end;
  try {
    return runCommand(words);
  } catch (const ConfigError& error) {
    return fail(error, kBadUsage, json);
  } catch (const UsageError& error) {
    return fail(error, kBadUsage, json);
  } catch (const std::exception& error) {
    return fail(error, kFailed, json);
  }
}

}  // namespace
}  // namespace hads::cli

int main(int argc, char** argv) { return hads::cli::runCommandLine({argv + 1, argv + argc}); }
