#pragma once

// The whole API, except the parts that need an optional feature.

#include "hads/config.hpp"
#include "hads/connection.hpp"
#include "hads/conversion.hpp"
#include "hads/data_source.hpp"
#include "hads/dns.hpp"
#include "hads/driver.hpp"
#include "hads/error.hpp"
#include "hads/event.hpp"
#include "hads/factory.hpp"
#include "hads/file_node_listener.hpp"
#include "hads/filter.hpp"
#include "hads/high_available_data_source.hpp"
#include "hads/node_listener.hpp"
#include "hads/options.hpp"
#include "hads/result_set.hpp"
#include "hads/selector.hpp"
#include "hads/statement_filters.hpp"
#include "hads/status.hpp"
#include "hads/testing.hpp"
#include "hads/value.hpp"
