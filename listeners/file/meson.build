hads_sources += files(
  'change_hints.cpp',
  'file_node_listener.cpp',
  'file_tracker.cpp',
)
