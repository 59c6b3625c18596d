//! Real connectors, installed from PyPI by `uv`.

mod faker;
mod manifest;
