"""One module per tool. Each has `prepare`, which writes a pipeline as that tool's project."""
