hads_sources += files(
  'commit_table.cpp',
  'read.cpp',
  'retry.cpp',
  'write.cpp',
  'write_token.cpp',
)
