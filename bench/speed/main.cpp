// Runs one section of the speed benchmarks. bench/run gives each a process of its own, so that none
// sees the threads or the memory of another.

#include <array>
#include <cstdio>
#include <exception>
#include <string_view>

#include "sections.hpp"

namespace {

struct Section {
  std::string_view name;
  void (*run)();
};

constexpr std::array<Section, 12> kSections{{
    {"borrow", hads::bench::borrowSection},
    {"selectors", hads::bench::selectorsSection},
    {"nodes", hads::bench::nodesSection},
    {"query", hads::bench::querySection},
    {"rows", hads::bench::rowsSection},
    {"contention", hads::bench::contentionSection},
    {"idle", hads::bench::idleSection},
    {"stream", hads::bench::streamSection},
    {"bytes", hads::bench::bytesSection},
    {"batch", hads::bench::batchSection},
    {"copy", hads::bench::copySection},
    {"zookeeper", hads::bench::zookeeperSection},
}};

}  // namespace

int main(int argc, char** argv) try {
  for (const Section& section : kSections) {
    if (argc != 2 || section.name != argv[1]) continue;
    section.run();
    return 0;
  }
  std::fputs("usage: speed_bench SECTION (see bench/run --help)\n", stderr);
  return 2;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
