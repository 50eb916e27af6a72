#include <doctest/doctest.h>

#include <sys/resource.h>
#include <unistd.h>

#include <filesystem>

#include "endpoint/expansion.hpp"
#include "hads/factory.hpp"
#include "support/temp_dir.hpp"
#include "unit/config/reading.hpp"

namespace hads::test {
namespace {

/// While it lives, the process can map only 256 MiB more. Sanitizers cannot run under such a cap.
class MemoryCap {
 public:
  MemoryCap() {
    REQUIRE(::getrlimit(RLIMIT_AS, &before_) == 0);
#if !defined(HADS_TEST_ADDRESS_SANITIZER) && !defined(__SANITIZE_THREAD__)
    const rlim_t mapped = std::stoull(readFile("/proc/self/statm")) * ::sysconf(_SC_PAGESIZE);
    const rlimit cap{std::min(before_.rlim_max, mapped + (rlim_t{256} << 20)), before_.rlim_max};
    REQUIRE(::setrlimit(RLIMIT_AS, &cap) == 0);
#endif
  }
  MemoryCap(const MemoryCap&) = delete;
  MemoryCap& operator=(const MemoryCap&) = delete;
  ~MemoryCap() { ::setrlimit(RLIMIT_AS, &before_); }

 private:
  rlimit before_{};
};

std::string repeated(std::string_view text, std::size_t times) {
  std::string out;
  for (std::size_t i = 0; i < times; ++i) out += text;
  return out;
}

std::string numberedLines(const std::string& before, int count, const std::string& after) {
  std::string out;
  for (int i = 0; i < count; ++i)
    out.append(before).append(std::to_string(i)).append(after) += '\n';
  return out;
}

TEST_CASE_FIXTURE(MemoryCap, "a file may have 4 MiB and no more") {
  const TempDir dir;
  std::string text = "a.url=sqlite:a\n#";
  text.resize(detail::kMaxFileBytes, 'x');
  const std::string path = dir.write("db.properties", text);
  CHECK(Config::fromFile(path).listener != nullptr);
  for (const std::uintmax_t size : {text.size() + 1, std::size_t{8} << 30}) {
    std::filesystem::resize_file(path, size);
    CHECK(faultOf([&] { Config::fromFile(path); }) == Holds{"larger than the limit of 4 MiB"});
    CHECK(faultOf([&] { loadDataSource(path); }) == Holds{"larger than the limit of 4 MiB"});
  }
  CHECK(faultOf([&] { detail::expand("${file:db.properties}", dir.path()); }) ==
        Holds{"larger than the limit of 64 KiB"});
}

TEST_CASE_FIXTURE(MemoryCap, "a file may have 10,000 nodes and no more") {
  const std::string text = numberedLines("db", 10'000, ".url=sqlite:a");
  CHECK(contentOf(text).nodes.size() == 10'000);
  CHECK(faultOfText(text + "last.url=sqlite:a") ==
        "db.properties:10001: more than the limit of 10000 nodes");
}

TEST_CASE_FIXTURE(MemoryCap, "JSON may be 32 deep and no more") {
  const auto nested = [](std::size_t depth) {
    return R"({"a.url": "sqlite:a", "x": )" + repeated("[", depth - 1) + repeated("]", depth - 1) +
           "}";
  };
  CHECK(namesOf(contentOf(nested(32)).nodes) == "a");
  CHECK(faultOfText(nested(33)) == Holds{"deeper than the limit of 32"});
  CHECK(faultOfText(nested(1'000'000)) == Holds{"deeper than the limit of 32"});
}

TEST_CASE_FIXTURE(MemoryCap, "a small text cannot unfold into a large one") {
  const std::string longText(1 << 20, 'x');
  CHECK(faultOfText("{\"" + longText + "\": [" + repeated("1,", 100'000) + "1]}") ==
        Holds{"the limit of 16 MiB"});
  CHECK(faultOfText(repeated("a\n", 300'000)) == Holds{"more than the limit of 250000 keys"});
  CHECK(
      faultOfText("hads.initSql=" + longText + "\n" + numberedLines("db", 500, ".url=sqlite:a")) ==
      "db.properties:1: hads.initSql: the value is longer than the limit of 64 KiB");
  const Variable variable{"HADS_TEST_TEXT", "x"};
  CHECK(faultOf([] { detail::expand(repeated("${env:HADS_TEST_TEXT}", 33), ""); }) ==
        Holds{"limit of 32 references"});
}

TEST_CASE_FIXTURE(MemoryCap, "of very many faults the first fifty are shown") {
  const std::string fault = faultOfText(numberedLines("hads.key", 20'000, "=1"));
  CHECK(fault.starts_with("db.properties:1: "));
  CHECK(fault.ends_with("db.properties: and more"));
  CHECK(std::count(fault.begin(), fault.end(), '\n') == 50);
}

}  // namespace
}  // namespace hads::test
