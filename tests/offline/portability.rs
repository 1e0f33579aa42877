//! Only a release builds for Windows, so this looks for what would break there in the meantime.

use crate::support::*;

#[test]
fn the_source_keeps_to_what_works_on_windows() {
    let mut faults = Vec::new();
    for entry in walkdir::WalkDir::new(repository("src")) {
        let file = entry.unwrap().into_path();
        if file.extension().is_none_or(|extension| extension != "rs")
            || file.ends_with("sources/paths.rs")
        {
            continue;
        }
        let source = std::fs::read_to_string(&file).unwrap();
        let lines: Vec<&str> = source.lines().map(str::trim).collect();
        for (above, line) in lines.iter().zip(lines.iter().skip(1)) {
            if line.contains("::unix") && *above != "#[cfg(unix)]" {
                faults.push(format!("{}: needs #[cfg(unix)]: {line}", file.display()));
            }
            if line.contains("canonicalize(") || line.contains("current_dir()") {
                faults.push(format!("{}: use sources::paths: {line}", file.display()));
            }
        }
    }
    assert_eq!(faults, [""; 0]);
}
