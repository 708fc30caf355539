//! The paths of source files, and their lines.

use std::path::{self, Component, Path, PathBuf};

/// The ways in which a compiler may have spelled a folder: with its links, and without.
pub fn spellings(folder: &Path) -> Vec<PathBuf> {
    [path::absolute(folder), folder.canonicalize()].into_iter().flatten().collect()
}

/// The file's path from the first of the roots that holds it; otherwise its path as it is.
pub fn relative<'a>(file: &'a str, roots: &[PathBuf]) -> &'a str {
    roots.iter().find_map(|root| Path::new(file).strip_prefix(root).ok()?.to_str()).unwrap_or(file)
}

/// Out-of-tree builds name their sources like `build/../src/k.hip`, which no glob or code-scanning service expects.
pub fn tidy(file: &str) -> String {
    let mut path = PathBuf::new();
    for part in Path::new(file).components().filter(|&part| part != Component::CurDir) {
        if part == Component::ParentDir && path.file_name().is_some() {
            path.pop();
        } else {
            path.push(part);
        }
    }
    path.display().to_string()
}

pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// A line of source without its comment.
pub fn code_of<'a>(text: &'a str, file: &str) -> &'a str {
    let marker = if file.ends_with(".py") { "#" } else { "//" };
    text.split(marker).next().unwrap_or(text).trim_end()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_lose_their_detours() {
        assert_eq!(tidy("/project/build/./../src//k.hip"), "/project/src/k.hip");
        assert_eq!(tidy("./../../k.hip"), "../../k.hip");
    }
}
