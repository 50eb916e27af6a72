# Needs Boost's headers.
executable(
  'order_service',
  'main.cpp',
  kwargs: service_example + {'dependencies': [hads_dep, json_dep]},
)
