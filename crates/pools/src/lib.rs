//! Webhook pools, and the views and jobs that work on tables.
