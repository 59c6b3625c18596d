//! The per-user folders.

use std::env;
use std::path::PathBuf;

use etcetera::BaseStrategy;
use etcetera::base_strategy::choose_native_strategy;

/// The data folder to use when the user names none.
pub fn default_data_dir() -> PathBuf {
    choose_native_strategy().map_or_else(|_| homeless("data"), |dirs| dirs.data_dir().join("chferry"))
}

/// Where downloads are kept, whatever the data folder. `CHFERRY_CACHE_DIR` overrides it.
pub fn cache_dir() -> PathBuf {
    match env::var_os("CHFERRY_CACHE_DIR") {
        Some(dir) if !dir.is_empty() => dir.into(),
        _ => choose_native_strategy().map_or_else(|_| homeless("cache"), |dirs| dirs.cache_dir().join("chferry")),
    }
}

/// Not the shared temporary folder: another account could plant a library there.
fn homeless(purpose: &str) -> PathBuf {
    PathBuf::from(".chferry").join(purpose)
}
