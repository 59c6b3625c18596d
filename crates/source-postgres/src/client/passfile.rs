//! The password file: lines of `host:port:database:user:password`.

use std::os::unix::fs::PermissionsExt;

use super::settings::{Host, Settings};

/// As libpq does, this ignores a file that others can read.
pub(super) fn password(settings: &Settings, host: &Host) -> Option<String> {
    let path = settings.passfile.as_ref()?;
    let is_private = std::fs::metadata(path).ok()?.permissions().mode() & 0o077 == 0;
    let text = std::fs::read_to_string(path).ok().filter(|_| is_private)?;
    let find_for = |name| find(&text, [name, &host.port.to_string(), &settings.database, &settings.user]);
    find_for(&host.name).or_else(|| host.socket_path().and_then(|_| find_for("localhost")))
}

fn find(text: &str, wanted: [&str; 4]) -> Option<String> {
    text.lines().filter(|line| !line.starts_with('#')).find_map(|line| {
        let mut fields = vec![String::new()];
        let mut characters = line.chars();
        while let Some(character) = characters.next() {
            match character {
                ':' => fields.push(String::new()),
                '\\' => fields.last_mut()?.push(characters.next().unwrap_or('\\')),
                _ => fields.last_mut()?.push(character),
            }
        }
        let matches = fields.iter().zip(wanted).all(|(field, wanted)| field == "*" || field == wanted);
        fields.into_iter().nth(4).filter(|_| matches)
    })
}

#[cfg(test)]
mod tests {
    use super::find;

    #[test]
    fn the_first_matching_line_wins() {
        let text = "#*:*:*:*:comment\nh:1\nh:1:db:other:no\nh:*:db:me:a\\:b\\\\c\n*:*:*:me:any\n";
        assert_eq!(find(text, ["h", "1", "db", "me"]).as_deref(), Some("a:b\\c"));
        assert_eq!(find(text, ["x", "1", "db", "me"]).as_deref(), Some("any"));
        assert_eq!(find(text, ["x", "1", "db", "you"]), None);
    }
}
