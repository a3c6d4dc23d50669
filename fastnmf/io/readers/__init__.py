"""One module for each file format, with `read_file(path, options)`. The registry imports them on demand."""
