//! Makes names from records safe in an archive or a folder. What would do harm is written as `%XX`.

/// Makes `key` a relative path that stays under the root and that WebDataset reads back as one key.
pub fn key(key: &str) -> String {
    let parts: Vec<&str> = key.split('/').collect();
    let part = |(index, &part): (usize, &&str)| {
        let is_meta = index == 0 && part.starts_with("__") && part.ends_with("__");
        let keeps_dots = index + 1 < parts.len() && part != "..";
        match part {
            "" if index == 0 || key.ends_with('/') && parts[index - 1].contains('.') => {
                "%00".into()
            }
            _ => escape(part, |c| {
                (c == '.' && !keeps_dots) || (c == '_' && is_meta) || (c == ':' && index == 0)
            }),
        }
    };
    parts.iter().enumerate().map(part).collect::<Vec<_>>().join("/")
}

/// Makes the field `name` an extension for `key`, in the lower case that WebDataset reads it in.
pub fn extension(key: &str, name: &str) -> String {
    // After an empty stem, dots alone would spell `.` or `..`.
    let escapes_dots = key.ends_with('/') && name.chars().all(|c| c == '.');
    match escape(&name.to_lowercase(), |c| c == '/' || (c == '.' && escapes_dots)) {
        nothing if nothing.is_empty() && escapes_dots => "%00".into(),
        extension => extension,
    }
}

/// Makes `path` a relative one that stays under the root. It is empty if `path` names no file.
pub fn file_path(path: &str) -> String {
    let parts = path.split('/').filter(|part| !matches!(*part, "" | "."));
    let part = |part: &str| {
        // Windows takes a colon for a drive or a stream, and drops dots and spaces from the end.
        let is_dots = part == ".." || (cfg!(windows) && part.trim_matches(['.', ' ']).is_empty());
        escape(part, |c| is_dots || (cfg!(windows) && c == ':'))
    };
    parts.map(part).collect::<Vec<_>>().join("/")
}

fn escape(text: &str, is_special: impl Fn(char) -> bool) -> String {
    let encode = |c: char| match c.is_ascii_control() || c == '\\' || is_special(c) {
        true => format!("%{:02x}", u32::from(c)),
        false => c.into(),
    };
    text.chars().map(encode).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_stay_under_the_root() {
        let cases = [
            ("v1.0/a", "v1.0/a"),
            ("./e", "./e"),
            ("../../etc/passwd", "%2e%2e/%2e%2e/etc/passwd"),
            ("/etc/x.y", "%00/etc/x%2ey"),
            ("C:\\..\\x", "C%3a%5c%2e%2e%5cx"),
            ("__meta__/a\n", "%5f%5fmeta%5f%5f/a%0a"),
            ("", "%00"),
        ];
        for (name, safe) in cases {
            assert_eq!(key(name), safe);
        }
        assert_eq!(file_path("/../a//./b\\.png"), "%2e%2e/a/b%5c.png");
        assert_eq!(extension("a", "/../X"), "%2f..%2fx");
        assert_eq!(extension("d/", "."), "%2e");
    }
}
