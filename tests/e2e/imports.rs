//! No two files of a folder import each other in a circle. A folder inside it counts as one file, and a name that is
//! re-exported counts for the file that defines it. Tests are left out.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use consan_harness::repository;
use regex::Regex;

/// A module or an item, from its crate's root.
type Name = Vec<String>;

macro_rules! regex {
    ($text:literal) => {{
        static REGEX: LazyLock<Regex> = LazyLock::new(|| Regex::new($text).unwrap());
        &*REGEX
    }};
}

/// Each module's code, without comments and tests.
struct Crate(BTreeMap<Name, String>);

impl Crate {
    fn read(folder: &Path) -> Self {
        let mut modules = BTreeMap::new();
        let mut unread = vec![Name::new()];
        while let Some(name) = unread.pop() {
            let stem = name.join("/");
            let files = [format!("{stem}.rs"), format!("{stem}/mod.rs"), "lib.rs".into(), "main.rs".into()];
            let mut candidates = if name.is_empty() { &files[2..] } else { &files[..2] }.iter();
            let text = candidates.find_map(|file| fs::read_to_string(folder.join(file)).ok());
            let text = text.unwrap_or_else(|| panic!("{} has no module {stem}", folder.display()));
            let code = regex!(r"//.*|#\[cfg\(test\)\]\s+(pub\S* )?mod \w+(;| \{(?s:.*))").replace_all(&text, "");
            let children = regex!(r"\bmod (\w+);").captures_iter(&code);
            unread.extend(children.map(|child| [&name[..], &[child[1].into()]].concat()));
            modules.insert(name, code.into_owned());
        }
        Self(modules)
    }

    /// The module that defines what `path` names in `module`. `None` if it is of another crate.
    fn resolve(&self, module: &[String], path: &[String]) -> Option<Name> {
        let (mut at, mut rest) = (module.to_vec(), path);
        while let [first, others @ ..] = rest {
            let child = [&at[..], std::slice::from_ref(first)].concat();
            match first.as_str() {
                "crate" => at.clear(),
                "super" => drop(at.pop()),
                "self" => {}
                _ if self.0.contains_key(&child) => at = child,
                _ if rest.len() == path.len() => return None,
                _ => return self.re_exported(&at, first, others).unwrap_or(Some(at)),
            }
            rest = others;
        }
        Some(at)
    }

    fn re_exported(&self, module: &Name, item: &String, rest: &[String]) -> Option<Option<Name>> {
        let defines = |name: &Name| {
            self.0[name]
                .split("pub")
                .any(|text| text.split(|c: char| !c.is_alphanumeric() && c != '_').take(5).any(|word| word == item))
        };
        let trees = regex!(r"\bpub\S* use ([^;]+);").captures_iter(&self.0[module]);
        let mut paths = Vec::from_iter(trees.flat_map(|tree| paths_of(&tree[1])));
        paths.sort_by_key(|path| path.last() != Some(item));
        paths.iter().find_map(|path| match path.split_last()? {
            (last, _) if last == item => Some(self.resolve(module, &[path, rest].concat())),
            (last, from) if last == "*" => self.resolve(module, from).filter(defines).map(Some),
            _ => None,
        })
    }

    /// What the module uses. To re-export is not to use.
    fn imports(&self, module: &Name) -> BTreeSet<Name> {
        let code = regex!(r"\bpub\S* use [^;]+;|\bpub\(in [^)]+\)").replace_all(&self.0[module], "");
        let trees = regex!(r"(?m)^\s*use ([^;]+);|(\w+(?:::\w+)+)").captures_iter(&code);
        let paths = trees.flat_map(|tree| paths_of(tree.get(1).or(tree.get(2)).unwrap().as_str()));
        paths.filter_map(|path| self.resolve(module, &path)).collect()
    }

    /// The files that lie on a circle, as `folder/file`.
    fn circles(&self) -> BTreeSet<String> {
        let mut edges: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
        for module in self.0.keys() {
            for used in self.imports(module).iter().filter(|&used| used != module) {
                let depth = module.iter().zip(used).take_while(|(a, b)| a == b).count();
                let file = |name: &Name| {
                    [&name[..depth], &[name.get(depth).cloned().unwrap_or("mod".into())]].concat().join("/")
                };
                edges.entry(file(module)).or_default().insert(file(used));
            }
        }
        let reaches_itself = |start: &&String| {
            let (mut seen, mut unseen) = (BTreeSet::new(), vec![*start]);
            while let Some(file) = unseen.pop() {
                unseen.extend(edges.get(file).into_iter().flatten().filter(|&next| seen.insert(next)));
            }
            seen.contains(start)
        };
        edges.keys().filter(reaches_itself).cloned().collect()
    }
}

/// `a::{b, c::d}` holds `a::b` and `a::c::d`.
fn paths_of(tree: &str) -> Vec<Name> {
    let (mut paths, mut path, mut groups) = (Vec::new(), Name::new(), vec![0]);
    for token in regex!(r"\bas \w+|\w+|[{},*]").find_iter(tree).map(|token| token.as_str()).chain([","]) {
        match token {
            "{" => groups.push(path.len()),
            "," | "}" => {
                if path.len() > groups[groups.len() - 1] {
                    paths.push(path.clone());
                }
                if token == "}" {
                    groups.pop();
                }
                path.truncate(groups[groups.len() - 1]);
            }
            _ if token.starts_with("as ") => {}
            _ => path.push(token.into()),
        }
    }
    paths
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let manifest = fs::read_to_string(repository().join("Cargo.toml")).unwrap();
    let members = regex!(r"members = \[([^\]]+)\]").captures(&manifest).unwrap();
    let members = members[1].split('"').skip(1).step_by(2).map(|member| format!("{member}/src"));
    let mut circles = Vec::new();
    for folder in members.chain(["src".into()]) {
        circles
            .extend(Crate::read(&repository().join(&folder)).circles().iter().map(|file| format!("{folder}/{file}")));
    }
    assert!(circles.is_empty(), "these files lie on circles of imports: {circles:#?}");
}

#[test]
fn a_circle_is_seen_through_groups_re_exports_and_folders() {
    let circles = |last: &str| {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("b")).unwrap();
        for (file, code) in [
            ("lib.rs", "mod a; mod b; mod d; pub use a::*;"),
            ("a.rs", "use crate::{b::{C, self}, d::D}; pub struct A;"),
            ("b/mod.rs", "mod c; pub use self::c::C;"),
            ("b/c.rs", last),
            ("d.rs", "pub struct D; // crate::A\n#[cfg(test)]\nmod tests { use crate::A; }"),
        ] {
            fs::write(folder.path().join(file), code).unwrap();
        }
        Vec::from_iter(Crate::read(folder.path()).circles())
    };
    assert!(circles("use crate::d::D; pub struct C(D);").is_empty());
    assert_eq!(circles("pub struct C(crate::A);"), ["a", "b"]);
}
