//! MySQL as a source: parallel snapshots, cursors and the binary log.
