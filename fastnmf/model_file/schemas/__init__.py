"""One module for each estimator family. Each has `SCHEMAS`, and its classes are listed in `registry`."""
