hads_sources += files('table.cpp')
