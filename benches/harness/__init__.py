"""The benchmark harness. `benches/run` is its command."""
