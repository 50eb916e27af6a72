# Each name is a program built from NAME.cpp, with the public API alone.
examples = ['custom', 'demo', 'failover', 'watched_file', 'zookeeper_listener', 'zookeeper_register']

foreach name : examples
  programs += executable(name, name + '.cpp', dependencies: hads_dep)
endforeach

# The services take long to compile, so they are built only by name, and without optimisation.
service_example = {
  'dependencies': hads_dep,
  'build_by_default': false,
  'override_options': ['optimization=0'],
}
subdir('order_service')
executable('http_service', 'http_service.cpp', kwargs: service_example) # needs Boost's headers
