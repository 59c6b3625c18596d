//! Lists the files of `web/`, for `src/web.rs` to build in.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::{env, fs, io};

#[allow(clippy::print_stdout, reason = "this is how a build script speaks to cargo")]
fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=web");
    let mut files =
        [files_in(Path::new("web/css"))?, files_in(Path::new("web/js"))?, vec!["web/icon.svg".into()]].concat();
    files.sort();
    let (mut version, mut entries) = (DefaultHasher::new(), String::new());
    for file in &files {
        (file, fs::read(file)?).hash(&mut version);
        let name = file.to_string_lossy().replace('\\', "/");
        entries += &format!("({:?}, include_str!({:?})),", &name["web/".len()..], std::path::absolute(file)?);
    }
    let code =
        format!("const VERSION: &str = \"{:016x}\";\nconst FILES: &[(&str, &str)] = &[{entries}];\n", version.finish());
    fs::write(Path::new(&env::var_os("OUT_DIR").unwrap_or_default()).join("web_files.rs"), code)
}

fn files_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            files.extend(files_in(&path)?);
        } else if path.extension().is_some_and(|kind| kind == "js" || kind == "css") {
            files.push(path);
        }
    }
    Ok(files)
}
