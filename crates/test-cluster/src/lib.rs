//! The server is in `examples/`, so that `cargo install` finds one binary in the repository.
