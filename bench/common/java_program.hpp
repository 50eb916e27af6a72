#pragma once

#include <cstdio>
#include <memory>
#include <string>
#include <vector>

#include "hads/options.hpp"
#include "support/process.hpp"

namespace hads::bench {

/// A Java source file under bench/, run with HikariCP and the JDBC drivers on its class path. Its
/// last argument is a pipe that brings it requests, and it answers each with a line of numbers.
class JavaProgram {
 public:
  JavaProgram(const std::string& file, const test::Argv& arguments);

  /// Sleeps for `takes` before it looks for the answer, so as not to disturb the measurement.
  std::vector<double> ask(const std::string& request, Duration takes = {});

 private:
  test::TempDir folder_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> requests_;
  test::Process jvm_;
};

}  // namespace hads::bench
