//! Whether the user's settings profile lets us write, with the settings that we pin.

use std::collections::BTreeSet;

use chferry_clickhouse::sql::literal;
use chferry_core::Result;

use super::{Problem, ask};
use crate::server::Server;

const SETTING_CONSTRAINT_VIOLATION: u32 = 452;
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
        let spelled = if value.parse::<u64>().is_ok() { value.into() } else { literal(value) };
        // Not a SELECT: the native transport makes that a subquery, whose settings the server clamps in silence.
        let answer = ask(server, &format!("EXISTS TABLE system.one SETTINGS {setting} = {spelled}"))?;
        // Settings are judged first, so it does not matter whether the user may see that table.
        if let Some(refusal) = answer.err().filter(|error| error.code() == Some(SETTING_CONSTRAINT_VIOLATION)) {
            problems.push(Problem {
                message: format!("the user's profile forbids {setting} = {value}: {refusal}"),
                cure: Some(format!("remove the constraint on {setting} from that profile")),
            });
        }
    }
    Ok(problems)
}
