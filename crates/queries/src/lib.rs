//! The query API: SQL, counters, time series and their kin.
