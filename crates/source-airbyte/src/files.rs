//! Small file operations that several parts need.

use std::io::{self, Write};
use std::path::{Component, Path, PathBuf};

/// Replaces or creates a file so that a crash leaves the old content or the new. Links, mode and owner stay.
pub fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    use std::os::unix::fs::{MetadataExt, fchown};

    let target = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let folder = target.parent().unwrap_or(Path::new("/"));
    fs_err::create_dir_all(folder)?;
    let mut file = tempfile::Builder::new().prefix(".chferry-").tempfile_in(folder)?;
    file.write_all(content)?;
    if let Ok(old) = target.metadata() {
        // Only root may give a file away; anyone else becomes its owner, as with any editor.
        let _ = fchown(file.as_file(), Some(old.uid()), Some(old.gid()));
        file.as_file().set_permissions(old.permissions())?;
    }
    file.as_file().sync_all()?;
    file.persist(&target)?;
    fs_err::File::open(folder)?.sync_all()
}

/// An absolute path without `..`. Links are not followed: where they point may change from run to run.
pub fn plain_absolute(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir => drop(plain.pop()),
            other => plain.push(other),
        }
    }
    plain
}

/// Creates a file with exactly this mode, whatever the umask.
pub fn write_new(path: &Path, content: &[u8], mode: u32) -> io::Result<()> {
    use std::os::unix::fs::PermissionsExt;

    let mut file = fs_err::File::create_new(path)?;
    file.set_permissions(std::fs::Permissions::from_mode(mode))?;
    file.write_all(content)
}
