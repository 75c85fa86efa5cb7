//! Imports between the folders of `src/` point one way.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

/// A module may use only those of earlier layers.
const LAYERS: [&[&str]; 9] = [
    &["error"],
    &["support"],
    &["format"],
    &["storage", "order"],
    &["parity"],
    &["shard"],
    &["pipeline"],
    &["dataset"],
    &["view"],
];

type Names = Vec<String>;

/// The words and punctuation of `source`, with `::` as one token and without comments.
fn tokens(source: &str) -> Vec<&str> {
    let mut tokens = Vec::new();
    for line in source.lines().filter(|line| !line.trim_start().starts_with("//")) {
        let mut rest = line.trim_start();
        while let Some(first) = rest.chars().next() {
            let length = match rest.find(|c: char| !c.is_alphanumeric() && c != '_') {
                Some(0) if rest.starts_with("::") => 2,
                Some(0) => first.len_utf8(),
                end => end.unwrap_or(rest.len()),
            };
            tokens.push(&rest[..length]);
            rest = rest[length..].trim_start();
        }
    }
    tokens
}

/// Takes a path, or a tree such as `a::{b, c::d}`, off `rest`, and adds each of its whole paths.
fn take_tree(rest: &mut &[&str], mut path: Names, found: &mut Vec<Names>) {
    while let Some(&token) = rest.split_off_first() {
        match token {
            "{" => {
                while rest[0] != "}" {
                    take_tree(rest, path.clone(), found);
                    *rest = rest.strip_prefix(&[","]).unwrap_or(rest);
                }
                *rest = &rest[1..];
                return;
            }
            "crate" => path.clear(),
            "super" => drop(path.pop()),
            "self" => {}
            name => path.push(name.to_owned()),
        }
        let Some(after) = rest.strip_prefix(&["::"]) else { break };
        *rest = after;
    }
    if let ["as", _, after @ ..] = rest {
        *rest = after;
    }
    found.push(path);
}

/// Every path in `source` that starts with one of `roots`, as seen from `module`.
fn paths(source: &str, module: &Names, roots: &[&str]) -> Vec<Names> {
    let (tokens, mut found) = (tokens(source), Vec::new());
    let mut rest = &tokens[..];
    while let [first, second, ..] = rest {
        if roots.contains(first) && *second == "::" {
            take_tree(&mut rest, module.clone(), &mut found);
        } else {
            rest = &rest[1..];
        }
    }
    found
}

/// The source of every module under `folder`, and the modules that are folders.
#[derive(Default)]
struct Tree {
    sources: BTreeMap<Names, String>,
    folders: BTreeSet<Names>,
}

impl Tree {
    fn read(&mut self, folder: &Path, module: &Names) {
        for entry in fs::read_dir(folder).unwrap() {
            let path = entry.unwrap().path();
            let name = path.file_stem().unwrap().to_str().unwrap();
            let child = [&module[..], &[name.to_owned()]].concat();
            if path.is_dir() {
                self.read(&path, &child);
                self.folders.insert(child);
            } else if path.extension().is_some_and(|extension| extension == "rs") {
                let module = if ["mod", "lib"].contains(&name) { module.clone() } else { child };
                self.sources.insert(module, fs::read_to_string(path).unwrap());
            }
        }
    }

    /// Each module, with each item that it names. Re-exports at the root are followed.
    fn imports(&self) -> Vec<(&Names, Names)> {
        let exports = paths(&self.sources[&Vec::new()], &Vec::new(), &LAYERS.concat());
        let mut imports = Vec::new();
        for (module, source) in self.sources.iter().filter(|(module, _)| !module.is_empty()) {
            for path in paths(source, module, &["crate", "super", "self"]) {
                let export = exports.iter().find(|export| export.last() == path.first());
                imports.push((module, export.cloned().unwrap_or(path)));
            }
        }
        imports
    }

    fn violations(&self) -> BTreeSet<String> {
        let layer = |path: &Names| LAYERS.iter().position(|layer| layer.contains(&&*path[0]));
        let mut violations = BTreeSet::new();
        let mut uses = BTreeSet::new();
        for (module, item) in self.imports() {
            let shared = module.iter().zip(&item).take_while(|(a, b)| a == b).count();
            let (Some(from), Some(to)) = (module.get(..=shared), item.get(..=shared)) else {
                continue;
            };
            if shared == 0 && layer(module).is_none() {
                violations.insert(format!("{} is in no layer", module[0]));
            } else if shared == 0 && layer(&item) >= layer(module) {
                violations.insert(format!("{} uses {}", module.join("::"), item.join("::")));
            } else if self.folders.contains(from) && self.folders.contains(to) {
                uses.insert((from.join("::"), to.join("::")));
            }
        }
        // Only circles remain once every use that starts or ends a chain is removed.
        loop {
            let before = uses.clone();
            uses.retain(|(from, to)| {
                before.iter().any(|(next, _)| next == to) && before.iter().any(|(_, at)| at == from)
            });
            if uses == before {
                break;
            }
        }
        violations.extend(uses.iter().map(|(from, to)| format!("{from} uses {to} in a circle")));
        violations
    }
}

fn library() -> Tree {
    let mut tree = Tree::default();
    tree.read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), &Vec::new());
    tree
}

#[test]
fn imports_point_one_way() {
    assert_eq!(library().violations(), BTreeSet::new());
}

#[test]
fn an_import_that_points_back_is_found() {
    for (module, line, violation) in [
        (
            "format::hash",
            "use crate::{error::Error as E, shard::{self}};",
            "format::hash uses shard",
        ),
        ("storage::file", "type A = crate::Tail;", "storage::file uses order::share::Tail"),
        (
            "dataset::publish::local",
            "use super::super::write::writer::Writer;",
            "dataset::publish uses dataset::write in a circle",
        ),
    ] {
        let mut tree = library();
        let module: Names = module.split("::").map(String::from).collect();
        tree.sources.get_mut(&module).unwrap().push_str(line);
        assert!(tree.violations().contains(violation), "{:?}", tree.violations());
    }
}
