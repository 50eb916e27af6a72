hads_sources += files(
  'arrays.cpp',
  'interval_text.cpp',
  'member_order.cpp',
  'result_set.cpp',
  'shared_text.cpp',
  'sql.cpp',
  'time_text.cpp',
  'uuid_text.cpp',
  'value.cpp',
)
