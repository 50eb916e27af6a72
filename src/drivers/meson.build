hads_sources += files(
  'built_in.cpp',
)
