//! The README of a repository of the Hugging Face Hub. The YAML at its top lists the subsets, and for
//! each the patterns of its splits.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::leftovers::is_description;
use super::media::is_metadata;
use super::selection::Selection;
use crate::error::{Error, Result};
use crate::options::scope::Scope;
use crate::tree::{self, Argument, File, Kind, paths};

/// What a repository says about the files that are selected.
#[derive(Default)]
pub struct Card {
    /// The splits of each file. It is empty if the README lists none, so that names must tell.
    pub splits: HashMap<String, Vec<Arc<str>>>,
    /// Whether the README lists the selected files as data.
    pub lists_files: bool,
}

#[derive(Default, Deserialize)]
struct Header {
    configs: Option<Vec<Config>>,
    dataset_info: Option<OneOrMany<Info>>,
}

/// Older cards name their subsets only here, and have a folder for each.
#[derive(Deserialize)]
struct Info {
    config_name: Option<serde_json::Value>,
}

#[derive(Default, Deserialize)]
struct Config {
    /// A name such as `2023` or `no` is text, whatever YAML makes of it.
    config_name: Option<String>,
    #[serde(default)]
    default: bool,
    data_dir: Option<String>,
    data_files: Option<OneOrMany<DataFiles>>,
    /// What else is there is for the reader of the files.
    #[serde(flatten)]
    settings: BTreeMap<String, IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum OneOrMany<T> {
    Many(Vec<T>),
    One(T),
}

#[derive(Deserialize)]
#[serde(untagged)]
enum DataFiles {
    Pattern(String),
    Split { split: serde_json::Value, path: OneOrMany<String> },
    BySplit(BTreeMap<String, OneOrMany<String>>),
}

impl<T> OneOrMany<T> {
    fn all(&self) -> &[T] {
        match self {
            Self::Many(all) => all,
            Self::One(one) => std::slice::from_ref(one),
        }
    }
}

/// The files of one subset, with the pattern of each split that has none.
struct Subset<'a> {
    config: &'a Config,
    files: Vec<(File, Option<Arc<str>>)>,
    unmatched: Vec<String>,
}

/// Narrows the selection to one subset of the repository. It is `None` if the tree is no repository.
pub fn read(selection: &mut Selection) -> Result<Option<Card>> {
    let tree = Arc::clone(&selection.tree);
    let Some((readme, below, configs)) = find_card(selection)? else {
        let is_repository = tree.find("README.md").and(tree.find(".gitattributes")).is_some();
        return Ok(is_repository.then(Card::default));
    };
    let subsets = configs.iter().map(|config| config.subset(&readme, &below, selection));
    let mut subsets = subsets.collect::<Result<Vec<_>>>()?;
    let is_narrowed =
        !below.is_empty() || !tree.is_whole() || !selection.options.include.is_empty();
    subsets.retain(|subset| !subset.files.is_empty());
    let has_patterns = configs.iter().any(|config| config.data_files.is_some());
    if subsets.is_empty() && (!has_patterns || is_narrowed) {
        return Ok(below.is_empty().then(Card::default));
    } else if subsets.is_empty() {
        return Err(selection.doubt("no file matches the patterns of README.md; fetch them, or choose others with --include"));
    }
    let names = Vec::from_iter(subsets.iter().map(|subset| subset.config.name()));
    let is_default = |subset: &Subset| subset.config.default || subset.config.name() == "default";
    let has_all =
        |subset: &Subset| subset.files.len() == selection.files.len() && tree.kind == Kind::Named;
    let default = subsets.iter().position(has_all).or_else(|| subsets.iter().position(is_default));
    let subset = &subsets[choose_subset(selection, &names, default)?];
    subset.config.check_settings(selection)?;
    if let Some(pattern) = subset.unmatched.first().filter(|_| !is_narrowed) {
        selection.warnings.push(format!(
            "no file matches {pattern}, which README.md lists, so those rows are absent"
        ));
    }
    let mut splits = HashMap::<String, Vec<Arc<str>>>::new();
    for (file, split) in &subset.files {
        let own = splits.entry(file.path().into()).or_default();
        own.extend(split.clone().filter(|split| !own.contains(split)));
    }
    let is_unlisted = |file: &File| !splits.contains_key(file.path()) && !is_metadata(file.path());
    let of_others = HashSet::<&str>::from_iter(
        subsets.iter().flat_map(|s| &s.files).map(|(file, _)| file.path()),
    );
    selection.leave_out(|file| match is_unlisted(file) {
        true if of_others.contains(file.path()) => Some("other subset file"),
        true => is_description(file.path()).then_some("description"),
        false => None,
    });
    selection.leave_out_loudly(|file| is_unlisted(file).then_some("unlisted file"));
    splits.retain(|_, own| !own.is_empty());
    Ok(Some(Card { splits, lists_files: subset.config.data_files.is_some() }))
}

/// The README that describes the selected files, the path from it to the tree, and its subsets. It may
/// lie above a folder or a glob. One that lies further down is a cause for doubt.
fn find_card(selection: &Selection) -> Result<Option<(File, String, Vec<Config>)>> {
    const LEVELS: usize = 2;
    let (tree, cancel) = (&selection.tree, &selection.options.cancel);
    if let Some(readme) = tree.find("README.md")
        && let Some(configs) = configs_of(&readme, selection)?
    {
        return Ok(Some((readme, String::new(), configs)));
    }
    let lists_subsets =
        |readme: &File| configs_of(readme, selection).ok()?.filter(|all| !all.is_empty());
    let holds_choice =
        |folder: &str| selection.files.iter().any(|file| file.path().starts_with(folder));
    let is_inner = |file: &File| {
        let folder = file.path().strip_suffix("README.md").filter(|folder| folder.ends_with('/'));
        folder.is_some_and(|folder| folder.matches('/').count() <= LEVELS && holds_choice(folder))
    };
    if tree.kind == Kind::Named {
        return Ok(None);
    } else if let Some(inner) =
        tree.files().filter(is_inner).find(|file| lists_subsets(file).is_some())
    {
        let folder = paths::split(inner.path()).0;
        return Err(selection.doubt(format_args!(
            "{folder} in it is a Hub repository; give that folder itself, or --blobs"
        )));
    }
    // An archive has nothing above it, and a bucket's folders seldom belong together.
    let may_look_up =
        tree.kind != Kind::Archive && (!tree.is_remote() || tree.root.starts_with("hf:"));
    let repository_depth = Path::new("hf://datasets/owner/name").components().count();
    let is_within =
        |above: &&Path| !tree.is_remote() || above.components().count() >= repository_depth;
    let folders = tree.root.ancestors().skip(1).take_while(is_within);
    for above in folders.take(if may_look_up { LEVELS } else { 0 }) {
        let found =
            tree::expand(&[&above.join("README.md")], cancel).ok().and_then(|mut all| all.pop());
        if let Some(Argument::Files(alone)) = found
            && let Some(readme) = Arc::new(alone).files().next()
            && let Some(configs) = lists_subsets(&readme)
        {
            let below = tree.root.strip_prefix(above).unwrap_or(above).to_string_lossy();
            return Ok(Some((readme, paths::resolve("", &below), configs)));
        }
    }
    Ok(None)
}

/// The subsets of a README that starts with YAML.
fn configs_of(readme: &File, selection: &Selection) -> Result<Option<Vec<Config>>> {
    let Some(Header { configs, dataset_info }) = header_of(readme, selection)? else {
        return Ok(None);
    };
    let names =
        dataset_info.iter().flat_map(OneOrMany::all).filter_map(|info| info.config_name.as_ref());
    let in_own_folder = |name| Config {
        config_name: Some(text_of(name)),
        data_dir: Some(text_of(name)),
        ..Config::default()
    };
    let by_folders = Vec::from_iter(names.map(in_own_folder));
    Ok(Some(configs.unwrap_or(if by_folders.len() > 1 { by_folders } else { Vec::new() })))
}

/// A name that YAML may have taken for a number.
fn text_of(name: &serde_json::Value) -> String {
    name.as_str().map_or_else(|| name.to_string(), String::from)
}

/// The place among `names` of the subset to convert. Subsets are never joined, since they may
/// overlap or differ in their columns.
pub fn choose_subset(
    selection: &mut Selection,
    names: &[&str],
    default: Option<usize>,
) -> Result<usize> {
    const SHOWN: usize = 20;
    selection.scopes.insert(Scope::Subsets);
    let more = if names.len() > SHOWN { ", …" } else { "" };
    let list = format!("{}{more}", names[..names.len().min(SHOWN)].join(", "));
    match (&selection.options.subset, default) {
        (Some(wanted), _) => names.iter().position(|name| name == wanted).ok_or_else(|| {
            selection.doubt(format_args!(
                "there are no files of a subset {wanted:?}; --subset takes {list}"
            ))
        }),
        (None, _) if names.len() == 1 => Ok(0),
        (None, Some(default)) => {
            let name = names[default];
            selection
                .warnings
                .push(format!("took the subset {name:?} of {list}; --subset chooses another"));
            Ok(default)
        }
        (None, None) => Err(selection.doubt(format_args!(
            "there are {} subsets ({list}); choose one with --subset",
            names.len()
        ))),
    }
}

/// The YAML between the lines `---` at the top of the README, if it has any.
fn header_of(readme: &File, selection: &Selection) -> Result<Option<Header>> {
    let bytes = readme.read(&selection.options.cancel)?;
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    let mut lines = text.trim_start().lines();
    if lines.next().map(str::trim_end) != Some("---") {
        return Ok(None);
    }
    let yaml = Vec::from_iter(lines.take_while(|line| line.trim_end() != "---")).join("\n");
    if !yaml.contains("config") {
        return Ok(Some(Header::default()));
    }
    parse_header(&yaml).map(Some).map_err(|cause| {
        Error::data(format!("{readme}: the YAML at its top cannot be read ({cause}); mend it, or take the README away"))
    })
}

fn parse_header(yaml: &str) -> Result<Header, serde_saphyr::Error> {
    // A repository may have thousands of subsets.
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! { max_nodes: 4_000_000, max_events: 16_000_000, enforce_alias_anchor_ratio: false },
        duplicate_keys: serde_saphyr::DuplicateKeyPolicy::LastWins,
        strict_booleans: true,
        with_snippet: false,
    };
    serde_saphyr::from_str_with_options(yaml, options)
}

impl Config {
    fn name(&self) -> &str {
        self.config_name.as_deref().unwrap_or("default")
    }

    /// `below` is the path from the README's folder to the tree.
    fn subset(&self, readme: &File, below: &str, selection: &Selection) -> Result<Subset<'_>> {
        let mut patterns = Vec::new();
        for files in self.data_files.iter().flat_map(OneOrMany::all) {
            match files {
                DataFiles::Pattern(pattern) => {
                    patterns.push((Some("train".to_owned()), pattern.as_str()))
                }
                DataFiles::Split { split, path } => {
                    let split = text_of(split);
                    patterns
                        .extend(path.all().iter().map(|path| (Some(split.clone()), path.as_str())));
                }
                DataFiles::BySplit(splits) => {
                    for (split, paths) in splits {
                        patterns.extend(
                            paths.all().iter().map(|path| (Some(split.clone()), path.as_str())),
                        );
                    }
                }
            }
        }
        if self.data_files.is_none() {
            patterns.push((None, "**"));
        }
        let mut subset = Subset { config: self, files: Vec::new(), unmatched: Vec::new() };
        let by_folders =
            glob::MatchOptions { require_literal_separator: true, ..Default::default() };
        for (split, pattern) in patterns {
            let text = paths::resolve(self.data_dir.as_deref().unwrap_or_default(), pattern);
            // Older cards write `**.csv` for `**/*.csv`.
            let spelled = text.replace("**/", "\0").replace("**", "\0*").replace('\0', "**/");
            let spelled = Vec::from_iter(
                spelled.split('/').map(|p| if p == "**" { p.into() } else { p.replace("**", "*") }),
            );
            let pattern = glob::Pattern::new(&spelled.join("/")).map_err(|cause| {
                Error::data(format!(
                    "{readme}: {text} is not a pattern ({cause}); mend it, or take the README away"
                ))
            })?;
            let (split, before) = (split.map(Arc::<str>::from), subset.files.len());
            let is_match = |file: &&File| {
                let path = paths::join(below, file.path());
                (path == text || pattern.matches_with(&path, by_folders))
                    && !is_description(file.path())
            };
            subset.files.extend(
                selection.files.iter().filter(is_match).map(|file| (file.clone(), split.clone())),
            );
            subset.unmatched.extend((subset.files.len() == before).then_some(text));
        }
        Ok(subset)
    }

    /// Stops at a setting that changes the rows, unless the flag that does the same is given.
    fn check_settings(&self, selection: &Selection) -> Result<()> {
        let options = selection.options;
        for (setting, flag, is_given) in [
            ("field", "--json-path", options.json_path.is_some()),
            ("column_names", "--columns", !options.columns.is_empty()),
            ("names", "--columns", !options.columns.is_empty()),
            ("skiprows", "--skip-lines", options.skip_lines.is_some()),
        ] {
            if self.settings.contains_key(setting) && !is_given {
                return Err(selection.doubt(format_args!(
                    "README.md sets `{setting}` for these files; give its value as {flag}"
                )));
            }
        }
        Ok(())
    }
}
