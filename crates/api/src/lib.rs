//! The resources of the REST API, defined once for the server and its clients.
