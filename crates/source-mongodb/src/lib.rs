//! MongoDB as a source: parallel snapshots, cursors and change streams.
