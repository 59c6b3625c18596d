//! Schedules, the REST API, the webhook door and the web page.
