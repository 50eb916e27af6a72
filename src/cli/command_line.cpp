#include "cli/command_line.hpp"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <functional>

#include "base/text.hpp"
#include "base/wording.hpp"
#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "cli/register_command.hpp"
#include "config/duration.hpp"
#include "hads/error.hpp"

namespace hads::cli {
namespace {

constexpr const char* kDatabaseGroup = "With the databases in a file or a URL";
constexpr const char* kControlGroup = "With a running application that sets hads.control";
constexpr const char* kOtherGroup = "Other commands";
constexpr std::chrono::milliseconds kShortestPeriod{10};

/// Adds an option such as `--pause 250ms`.
template <class Destination>
CLI::Option* addDuration(CLI::App& command, const std::string& name, Destination& destination,
                         const std::string& help, Duration least = kShortestPeriod) {
  const auto store = [&destination, name, least](const std::string& text) {
    Duration value{};
    try {
      value = detail::parseDuration(text);
    } catch (const ConfigError& error) {
      throw CLI::ValidationError{name + " " + error.what()};
    }
    if (value < least) throw CLI::ValidationError{name, "give at least " + detail::describe(least)};
    destination = value;
  };
  return command.add_option_function<std::string>(name, store, help)->type_name("DURATION");
}

/// Adds the remaining arguments, exactly as typed. An ordinary list of CLI11's would split `[1,2]`
/// and end at `--`; one that still expects more values does neither.
void addRemaining(CLI::App& command, const std::string& name, std::vector<std::string>& destination,
                  const std::string& help) {
  constexpr int kMoreThanAnyCommandLine = 1 << 20;
  const auto store = [&destination](const CLI::results_t& values) {
    destination = values;
    return true;
  };
  command.add_option(name, CLI::callback_t{store}, help)
      ->expected(kMoreThanAnyCommandLine)
      ->allow_extra_args(false)
      ->take_all();
}

void addPrimaryFlag(CLI::App& command, bool& destination) {
  command.add_flag("--require-primary", destination, "Fail unless each cluster can commit writes");
}

/// Leaves CLI11's bookkeeping out of the help.
class HelpFormatter final : public CLI::Formatter {
 public:
  std::string make_option_opts(const CLI::Option* option) const override {
    if (option->get_positional() || option->get_expected_max() == 0) return {};
    return " " + option->get_type_name();
  }

  std::string make_option_desc(const CLI::Option* option) const override {
    std::string text = option->get_description();
    if (option->get_required() && !option->get_positional()) text += " (required)";
    if (!option->get_envname().empty()) text += "\nDefault: $" + option->get_envname();
    return text;
  }

  std::string make_option_usage(const CLI::Option* option) const override {
    return option->get_required() ? option->get_name() : "[" + option->get_name() + "...]";
  }
};

class CommandLine {
 public:
  CommandLine() {
    app_.formatter(std::make_shared<HelpFormatter>());
    app_.get_formatter()->column_width(30);
    app_.get_formatter()->label("SUBCOMMAND", "COMMAND");
    app_.get_formatter()->label("Positionals", "Arguments");
    app_.set_help_flag("-h,--help", "Show this help");
    app_.require_subcommand(0, 1);
    app_.add_flag("--version", version_, "Show the version and the features built in");
    addJsonFlag(app_);
    addDatabaseCommands();
    addWatchingCommands();
    addSteeringCommands();
    addRegister();
    addKeygen();
    app_.footer(
        "Start with:\n"
        "  hads check -c ha-datasource.properties\n\n"
        "`hads COMMAND --help` has options and examples.\n"
        "Exit codes: 0 success, 1 the work failed or a node is down, 2 bad usage.");
  }

  int run(std::vector<std::string> words) {
    if (!words.empty() && words.front() == "help") {
      words.erase(words.begin());
      words.emplace_back("--help");
    }
    try {
      app_.parse(std::vector<std::string>{words.rbegin(), words.rend()});
    } catch (const CLI::Success&) {
      print(app_.help());
      return kSucceeded;
    } catch (const CLI::ParseError& error) {
      throw UsageError{explain(error)};
    }
    if (version_) return runVersion(json_);
    if (app_.get_subcommands().empty()) {
      std::fputs(app_.help().c_str(), stderr);
      return kBadUsage;
    }
    if (lacksDatabases(*app_.get_subcommands().front()))
      throw UsageError{explain(CLI::RequiredError{"--config"})};
    database_.json = register_.json = json_;
    return actions_.at(app_.get_subcommands().front())();
  }

 private:
  /// Values are left out: they may be secret.
  std::string explain(const CLI::ParseError& error) const {
    const auto chosen = app_.get_subcommands();
    const std::string name = chosen.empty() ? "hads" : "hads " + chosen.front()->get_name();
    const std::string advice = "\n`" + name + " --help` shows how to use it.";
    std::vector<std::string> extras = app_.remaining(/*recurse=*/true);
    std::erase(extras, "--");

    const std::string extra = extras.empty() ? "" : extras.front();
    if (extra.starts_with('-')) {
      const std::size_t length = extra.starts_with("--") ? extra.find('=') : 2;
      return name + " has no option " + extra.substr(0, length) + advice;
    }
    if (chosen.empty()) return extras.empty() ? error.what() + advice : explainCommand(extra);
    const bool tooMany = dynamic_cast<const CLI::ExtrasError*>(&error) != nullptr;
    if (tooMany && !lacksDatabases(*chosen.front()))
      return "too many arguments; put quotes around one with spaces" + advice;
    if (tooMany || dynamic_cast<const CLI::RequiredError*>(&error) != nullptr)
      return name + " needs " + missingArguments(*chosen.front()) + advice;
    return error.what() + advice;
  }

  std::string explainCommand(const std::string& word) const {
    std::string text = "there is no such command";
    for (const auto& [command, action] : actions_)
      if (detail::isMisspellingOf(word, command->get_name()))
        return text + "; did you mean `hads " + command->get_name() + "`?";
    return text + "; `hads --help` lists them";
  }

  static bool lacksDatabases(const CLI::App& command) {
    return command.get_group() == kDatabaseGroup &&
           command.count("--config") + command.count("--url") == 0;
  }

  static std::string missingArguments(const CLI::App& command) {
    std::string text = lacksDatabases(command) ? "-c FILE (or --url URL)" : "";
    for (const CLI::Option* option : command.get_options()) {
      if (!option->get_required() || !option->empty()) continue;
      if (!text.empty()) text += " and ";
      text += option->get_snames().empty() ? option->get_name() : "-" + option->get_snames()[0];
      if (!option->get_positional()) text += " " + option->get_type_name();
    }
    return text;
  }

  void addJsonFlag(CLI::App& command) {
    command.add_flag("--json", json_, "Print JSON, for scripts");
  }

  CLI::App& addCommand(const char* group, const std::string& name, const std::string& summary,
                       const std::string& examples, std::function<int()> action) {
    CLI::App& command = *app_.add_subcommand(name, summary);
    command.group(group)->footer("Examples:\n" + examples);
    addJsonFlag(command);
    actions_[&command] = std::move(action);
    return command;
  }

  CLI::App& addDatabaseCommand(const std::string& name, const std::string& summary,
                               const std::string& examples, int (*run)(const DatabaseArguments&)) {
    auto& command =
        addCommand(kDatabaseGroup, name, summary, examples, [this, run] { return run(database_); });
    auto* file = command.add_option("-c,--config", database_.file, "The .properties or JSON file")
                     ->type_name("FILE");
    const auto store = [this](const std::string& url) { database_.url = url; };
    command
        .add_option_function<std::string>("--url", store,
                                          "In place of a file: a URL of one host or several")
        ->type_name("URL")
        ->excludes(file);
    return command;
  }

  void addRouting(CLI::App& command) {
    auto* read = command.add_flag("--read", database_.read,
                                  "Read-only, on a replica; moves if its node fails");
    command.add_flag("--write", database_.write, "In a transaction on the primary")->excludes(read);
    command.add_option("--node", database_.node, "Use this node, group or cluster")
        ->type_name("NAME");
    addDuration(command, "--timeout", database_.timeout, "The limit for a call");
  }

  void addDatabaseCommands() {
    auto& check =
        addDatabaseCommand("check", "Judge a file against its live servers",
                           "  hads check -c ha-datasource.properties\n"
                           "  hads check -c ha-datasource.properties --processes 12 --strict\n"
                           "  hads check --url postgresql://app@db1.example,db2.example/shop",
                           runCheck);
    addDuration(check, "--timeout", database_.timeout,
                "The wait for the probes, and for each question");
    check.add_option("--processes", database_.processes, "How many use the file (default 1)")
        ->type_name("N")
        ->check(CLI::Range(1, 1'000'000).description(""));
    check.add_flag("--strict", database_.strict, "Fail on a warning");
    addPrimaryFlag(check, database_.requirePrimary);

    auto& query = addDatabaseCommand(
        "query", "Run one statement through the router",
        "  hads query -c db.properties --read 'SELECT name FROM users WHERE id = ?' 7\n"
        "  hads query -c db.properties --write 'UPDATE stock SET n = 0'",
        runQuery);
    addRouting(query);
    query.add_option("SQL", database_.sql, "The statement, in quotes")->required();
    addRemaining(query, "PARAM", database_.parameters,
                 "A value for each ?; put -- before one such as -x");

    auto& load = addDatabaseCommand(
        "load", "Run a failover drill: traffic, errors, latency",
        "  hads load -c db.properties --read --sql 'SELECT 1'\n"
        "  hads load -c db.properties --read --sql 'SELECT 1' --duration 30s --pause 5ms",
        runLoad);
    load.add_option("--sql", database_.sql, "The statement to repeat")
        ->type_name("SQL")
        ->required();
    addRouting(load);
    load.add_option("--threads", database_.threads, "Calls at once (default 4)")
        ->type_name("N")
        ->check(CLI::Range(1, 1024).description(""));
    addDuration(load, "--duration", database_.duration, "Such as 30s (default: until Ctrl-C)");
    addDuration(load, "--pause", database_.pause, "Each thread's rest between calls", {});
    addDuration(load, "--interval", database_.interval, "The time between lines (default 1s)");
    load.add_option("--control", database_.control, "Listen here, not at hads.control; or `off`")
        ->type_name("ENDPOINT");
  }

  CLI::App& addControlCommand(const std::string& name, const std::string& summary,
                              const std::string& example, int (*run)(const ControlArguments&)) {
    const std::string start = "  hads " + name + example + " --control ";
    const std::string examples = start + "ipc:///run/shop/hads.sock\n" + start +
                                 "tcp://app.example:7400 \\\n      --key me.key --server-key KEY";
    // CLI11 also fills in the environment's values for the commands that were not chosen. With one
    // set of arguments for all, those would replace the options that were given.
    ControlArguments& arguments = control_[name];
    auto& command = addCommand(kControlGroup, name, summary, examples, [this, run, &arguments] {
      arguments.json = json_;
      return run(arguments);
    });
    const auto store = [&arguments](const CLI::results_t& values) {
      arguments.endpoints = values;
      return true;
    };
    const bool takesMany = run != runEvents && run != runMetrics;
    command
        .add_option("--control", CLI::callback_t{store},
                    takesMany ? "The application's hads.control; for many\ninstances, repeat it or "
                                "give their folder"
                              : "The application's hads.control")
        ->take_all()
        ->type_name("ENDPOINT")
        ->envname("HADS_CONTROL")
        ->required();
    command.add_option("--key", arguments.keyFile, "For tcp://: your key file")
        ->type_name("FILE")
        ->envname("HADS_KEY");
    command
        .add_option("--server-key", arguments.serverKey, "For tcp://: the application's public key")
        ->type_name("KEY")
        ->envname("HADS_SERVER_KEY");
    addDuration(command, "--timeout", arguments.timeout, "The wait for an answer (default 1.5s)");
    return command;
  }

  void addWatchingCommands() {
    auto& status = addControlCommand("status", "Show each node's state and pool", "", runStatus);
    addPrimaryFlag(status, control_["status"].requirePrimary);

    addControlCommand("statements", "Show what is running, and each statement's times", "",
                      runStatements)
        .add_option("--limit", control_["statements"].limit, "Entries in each table (default 20)")
        ->type_name("N")
        ->check(CLI::Range(1, 1'000'000).description(""));

    auto& top = addControlCommand("top", "Watch the nodes and their traffic live", "", runTop);
    addDuration(top, "--interval", control_["top"].interval,
                "The time between updates (default 1s)");
    top.add_flag("--once", control_["top"].once, "Measure one interval, print it and end");

    auto& events = addControlCommand("events", "Follow what hads decides, and why", "", runEvents);
    events.add_option("--after", control_["events"].after, "Start after this sequence number")
        ->type_name("N")
        ->check(CLI::NonNegativeNumber.description(""));
    events.add_flag("--once", control_["events"].once, "Print the recent events and end");

    addControlCommand("metrics", "Print the metrics in Prometheus's format", "", runMetrics);
  }

  void addSteeringCommands() {
    auto& drain = addControlCommand("drain", "Take a node out of service", " db2 --wait", runDrain);
    auto* wait =
        drain.add_flag("--wait", control_["drain"].wait, "Wait until no connection is in use");
    addDuration(drain, "--wait-limit", control_["drain"].waitLimit,
                "Then stop waiting (default 10m)")
        ->needs(wait);
    drain.add_flag("--force", control_["drain"].force, "Even if it is the last usable node");

    auto& resume = addControlCommand("resume", "Put a drained node back", " db2", runResume);
    for (CLI::App* command : {&drain, &resume})
      command->add_option("NODE", control_[command->get_name()].node, "Its name")->required();
  }

  void addRegister() {
    auto& command = addCommand(
        kOtherGroup, "register", "List a node in ZooKeeper until stopped",
        "  hads register --connect zk1.example:2181 --name db1 \\\n"
        "      ha.host=db1.example ha.port=5432 ha.database=shop --data login.properties",
        [this] { return runRegister(register_); });
    const auto add = [&command](const char* name, auto& value, const char* type, const char* help) {
      return command.add_option(name, value, help)->type_name(type);
    };
    ZookeeperConfig& zookeeper = register_.zookeeper;
    add("--connect", zookeeper.connect, "HOSTS", "host:port,host:port")->required();
    add("--path", zookeeper.path, "PATH", "The parent (default /ha-druid-datasources)");
    add("--name", register_.name, "NAME", "The name of the znode")->required();
    add("--data", register_.dataFile, "FILE", "More keys, for those that are secret");
    add("--check", register_.checkUrl, "URL", "Be listed only while this database answers");
    add("--user", zookeeper.username, "NAME", "With the password in HADS_ZOOKEEPER_PASSWORD");
    addDuration(command, "--session-timeout", zookeeper.sessionTimeout, "(default 10s)");
    addRemaining(command, "KEY=VALUE", register_.assignments, "The content of the znode");
  }

  void addKeygen() {
    addCommand(kOtherGroup, "keygen", "Make a key pair for a tcp:// control endpoint",
               "  hads keygen app.key\n  hads keygen me.key",
               [this] { return runKeygen(keyFile_, json_); })
        .add_option("FILE", keyFile_, "The new file")

        ->required();
  }

  CLI::App app_{"One data source over many database nodes.", "hads"};
  std::map<const CLI::App*, std::function<int()>> actions_;
  bool json_ = false;
  bool version_ = false;
  DatabaseArguments database_;
  /// By command.
  std::map<std::string, ControlArguments> control_;
  RegisterArguments register_;
  std::string keyFile_;
};

}  // namespace

int runCommand(const std::vector<std::string>& words) { return CommandLine{}.run(words); }

}  // namespace hads::cli
