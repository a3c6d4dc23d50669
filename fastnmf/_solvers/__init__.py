"""The solvers, written against the backend protocol, and the driver that runs them."""
