#include "build_options.hpp"
#include "cli/commands.hpp"
#include "cli/json.hpp"
#include "cli/output.hpp"

namespace hads::cli {

int runVersion(bool json) {
  std::vector<Json> features;
  std::string names;
  for (const auto& [name, present] : {std::pair{"sqlite", HADS_WITH_SQLITE},
                                      {"postgresql", HADS_WITH_POSTGRESQL},
                                      {"mariadb", HADS_WITH_MARIADB},
                                      {"zookeeper", HADS_WITH_ZOOKEEPER},
                                      {"dns", HADS_WITH_DNS},
                                      {"zeromq", HADS_WITH_ZEROMQ},
                                      {"prometheus", HADS_WITH_PROMETHEUS}}) {
    if (present == 0) continue;
    features.emplace_back(name);
    names.append(" ").append(name);
  }
  print(json ? Json::object({{"version", HADS_VERSION}, {"features", Json::array(features)}}).line()
             : "hads " HADS_VERSION "\nwith" + names + "\n");
  return kSucceeded;
}

}  // namespace hads::cli
