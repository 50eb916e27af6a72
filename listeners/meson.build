hads_sources += files('table.cpp', 'url_template.cpp')
