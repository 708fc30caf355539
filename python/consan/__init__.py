"""consan's pytest plugin. Its option and its marker are the interface; the modules are internal."""
