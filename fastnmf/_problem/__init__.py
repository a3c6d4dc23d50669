"""Backend-independent values: the loss, the configuration, the validated matrix and the result."""
