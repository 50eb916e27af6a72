hads_sources += files(
  'config_file.cpp',
  'dialects.cpp',
  'document.cpp',
  'duration.cpp',
  'json.cpp',
  'node_check.cpp',
  'node_keys.cpp',
  'properties.cpp',
  'recipe.cpp',
  'settings.cpp',
  'settings_table.cpp',
  'spelling.cpp',
)
