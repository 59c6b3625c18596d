//! The parts of a database's URL, after its scheme.

/// Each is still percent-encoded, and empty if the URL leaves it out.
pub struct Parts<'a> {
    pub user: &'a str,
    pub password: &'a str,
    /// Each host with its port.
    pub places: Vec<(&'a str, &'a str)>,
    pub database: &'a str,
    pub query: &'a str,
}

impl<'a> Parts<'a> {
    /// `None` if a password with a bare `/` has run into the other parts, where it would be shown.
    pub fn split(rest: &'a str) -> Option<Self> {
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (authority, database) = rest.split_once('/').unwrap_or((rest, ""));
        let (account, places) = authority.rsplit_once('@').unwrap_or(("", authority));
        let (user, password) = account.split_once(':').unwrap_or((account, ""));
        let split_place = |place| match str::strip_prefix(place, '[').and_then(|rest| rest.split_once(']')) {
            Some((address, port)) => (address, port.strip_prefix(':').unwrap_or(port)),
            None => str::split_once(place, ':').unwrap_or((place, "")),
        };
        let places = places.split(',').map(split_place).collect();
        (!database.contains('@')).then_some(Self { user, password, places, database, query })
    }
}

/// `None` unless it is UTF-8 without a zero byte.
pub fn decode(text: &str) -> Option<String> {
    let decoded = percent_encoding::percent_decode_str(text).decode_utf8().ok();
    decoded.filter(|text| !text.contains('\0')).map(String::from)
}
