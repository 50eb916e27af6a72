// Runs the section `overload` or `sick`. bench/run describes the options.

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <span>
#include <stdexcept>

#include "load/plan.hpp"

namespace hads::bench {
namespace {

std::string oneOf(const std::vector<std::string>& choices, const std::string& word) {
  if (std::ranges::count(choices, word) > 0) return word;
  throw std::invalid_argument{fmt::format("'{}' is none of: {}", word, fmt::join(choices, " "))};
}

Plan parsePlan(std::span<const std::string> words, const std::vector<std::string>& cases) {
  Plan plan;
  for (std::size_t i = 0; i < words.size(); ++i) {
    const bool hasValue = i + 1 < words.size();
    if (words[i] == "--database" && hasValue) {
      plan.databases.push_back(oneOf({"postgres", "mariadb", "mysql", "sqlite"}, words[++i]));
    } else if (words[i] == "--case" && hasValue) {
      plan.cases.push_back(oneOf(cases, words[++i]));
    } else if (words[i] == "--no-hikari") {
      plan.withHikari = false;
    } else if (words[i] == "--small") {
      plan.small = true;
    } else {
      throw std::invalid_argument{fmt::format("cannot use the argument '{}'", words[i])};
    }
  }
  return plan;
}

std::vector<Job> jobsFor(const std::vector<std::string>& words) {
  const bool sick = oneOf({"overload", "sick"}, words.empty() ? "" : words[0]) == "sick";
  const Plan plan = parsePlan(std::span{words}.subspan(1), sick ? sickCases() : overloadCases());
  std::vector<Job> jobs = sick ? sickJobs(plan) : overloadJobs(plan);
  if (jobs.empty()) {
    throw std::invalid_argument{"no case runs on that database (mysql needs HADS_TEST_MYSQL)"};
  }
  return jobs;
}

/// 10,000 nodes take a few descriptors each.
void raiseDescriptorLimit() {
  rlimit descriptors{};
  ::getrlimit(RLIMIT_NOFILE, &descriptors);
  descriptors.rlim_cur = descriptors.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &descriptors);
}

}  // namespace
}  // namespace hads::bench

int main(int argc, char** argv) try {
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  hads::bench::raiseDescriptorLimit();
  bool failed = false;
  for (const hads::bench::Job& job : hads::bench::jobsFor({argv + 1, argv + argc})) {
    const pid_t child = ::fork();
    if (child == 0) {
      job();
      return 0;
    }
    int status = 0;
    if (child < 0 || ::waitpid(child, &status, 0) < 0 || status != 0) failed = true;
  }
  return failed ? 1 : 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "load_bench: %s\n", error.what());
  return 1;
}
