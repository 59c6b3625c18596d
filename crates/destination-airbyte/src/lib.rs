//! The Airbyte destination: its spec, its check, and standard input as a source.
