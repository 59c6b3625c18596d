//! Whether the user's settings profile lets us write, with the settings that we pin.

use std::collections::BTreeSet;

use chferry_clickhouse::sql::literal;
use chferry_core::Result;

use super::{Problem, ask};
use crate::server::Server;

/// Each of these settings stops every sync unless it has this value.
const WRITING: [(&str, &str); 2] = [("readonly", "0"), ("allow_ddl", "1")];

pub(super) fn problems(server: &Server) -> Result<Vec<Problem>> {
    let mut problems = Vec::new();
    for (setting, needed) in WRITING {
        let value = ask(server, &format!("SELECT value FROM system.settings WHERE name = '{setting}'"))??;
        if value != needed {
            problems.push(Problem {
                message: format!("the user's profile has {setting} = {value}, so it cannot create tables"),
                cure: Some(format!("set {setting} = {needed} in that profile, or use another user")),
            });
        }
    }
    // A read-only profile refuses every setting, and its one cure is enough.
    if !problems.is_empty() {
        return Ok(problems);
    }
    for (setting, value) in BTreeSet::from_iter(server.client.pinned_settings()) {
        if let Err(refusal) = ask(server, &format!("SELECT 1 SETTINGS {setting} = {}", literal(value)))? {
            problems.push(Problem {
                message: format!("the user's profile forbids {setting} = {value}: {refusal}"),
                cure: Some(format!("remove the constraint on {setting} from that profile")),
            });
        }
    }
    Ok(problems)
}
