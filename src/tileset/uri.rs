//! URIs, resolved as a client resolves them and kept relative to the entry file's folder.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

/// The scheme of an absolute URI.
pub fn scheme(uri: &str) -> Option<&str> {
    let end = uri.bytes().position(|byte| !(byte.is_ascii_alphanumeric() || b"+-.".contains(&byte)))?;
    (end > 0 && uri.as_bytes()[end] == b':').then(|| &uri[..end])
}

pub fn is_data(uri: &str) -> bool {
    scheme(uri).is_some_and(|scheme| scheme.eq_ignore_ascii_case("data"))
}

/// Whether `uri` is relative to the entry file's folder, and not to a server or to nothing.
pub fn is_relative(uri: &str) -> bool {
    scheme(uri).is_none() && !uri.starts_with('/')
}

/// The path and the query, without any fragment.
pub fn split(uri: &str) -> (&str, Option<&str>) {
    let uri = uri.split_once('#').map_or(uri, |(before, _)| before);
    uri.split_once('?').map_or((uri, None), |(path, query)| (path, Some(query)))
}

/// The scheme and host of an absolute URI, or nothing, and then the rest.
pub fn split_origin(uri: &str) -> (&str, &str) {
    let start = scheme(uri).map_or(0, |scheme| scheme.len() + 1);
    match uri[start..].strip_prefix("//") {
        Some(host) => uri.split_at(start + 2 + host.find(['/', '?', '#']).unwrap_or(host.len())),
        None => uri.split_at(start),
    }
}

/// What `reference` means in the file `base`. As in CesiumJS, it inherits the query parameters that it lacks.
pub fn resolve(base: &str, reference: &str) -> String {
    if scheme(reference).is_some() || reference.starts_with("//") {
        return reference.into();
    }
    let (base, inherited) = if is_data(base) { ("", None) } else { split(base) };
    let (origin, base) = split_origin(base);
    let (path, query) = split(reference);
    let folder = if path.starts_with(['/', '\\']) { "" } else { &base[..base.rfind('/').map_or(0, |end| end + 1)] };
    let mut resolved = [origin, if !origin.is_empty() && base.is_empty() { "/" } else { folder }, path].concat();
    // Nearly every path is plain already, and there may be millions.
    if path.starts_with('.') || path.contains('\\') || path.contains("/.") {
        resolved = [origin, &without_dots(&resolved[origin.len()..])].concat();
    }
    let name = |parameter: &str| parameter.split('=').next().map(str::to_owned);
    let own = || query.into_iter().flat_map(|query| query.split('&'));
    let inherited = inherited.into_iter().flat_map(|query| query.split('&'));
    for (index, parameter) in own().chain(inherited.filter(|p| own().all(|own| name(own) != name(p)))).enumerate() {
        resolved.push(if index == 0 { '?' } else { '&' });
        resolved.push_str(parameter);
    }
    resolved
}

/// Browsers read a backslash as a slash.
fn without_dots(path: &str) -> String {
    let mut kept: Vec<&str> = Vec::new();
    for segment in path.split(['/', '\\']) {
        match (segment, kept.as_slice()) {
            (".", _) | ("..", [""]) => {}
            ("..", [.., last]) if *last != ".." => drop(kept.pop()),
            _ => kept.push(segment),
        }
    }
    kept.join("/")
}

/// The reference by which the file `base` names `target`. Both are relative to the same folder.
pub fn relative_to(base: &str, target: &str) -> String {
    let folders: Vec<&str> = base.split_inclusive('/').filter(|segment| segment.ends_with('/')).collect();
    let shared = folders.iter().zip(target.split_inclusive('/')).take_while(|(a, b)| *a == b).count();
    "../".repeat(folders.len() - shared) + &target[folders[..shared].concat().len()..]
}

/// The file that a relative URI names, with `/` between folders.
pub fn file_name(uri: &str) -> std::borrow::Cow<'_, str> {
    percent_decode_str(split(uri).0).decode_utf8_lossy()
}

/// The URI of a file name, with `/` between folders.
pub fn of_file(name: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_').remove(b'~');
    utf8_percent_encode(name, RESERVED).to_string()
}

/// For messages: without the query, which may hold an access token, and without embedded data.
pub fn shown(uri: &str) -> &str {
    if is_data(uri) { "data:…" } else { split(uri).0 }
}

/// An absolute URL without its query, user name and password.
pub fn without_secrets(url: &str) -> String {
    let (origin, path) = split_origin(split(url).0);
    match origin.split_once("//").zip(origin.rsplit_once('@')) {
        Some(((scheme, _), (_, host))) => format!("{scheme}//{host}{path}"),
        None => format!("{origin}{path}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn references_resolve_against_their_own_file() {
        for (base, reference, resolved) in [
            ("tileset.json", "a/b.glb", "a/b.glb"),
            ("a/b/t.json", "../c.glb#part", "a/c.glb"),
            ("a/t.json", "./../../c.glb", "../c.glb"),
            ("a/t.json", "b\\c.glb", "a/b/c.glb"),
            ("a/t.json", "/top/../../c.glb", "/c.glb"),
            ("a/t.json?key=1&v=2", "c.glb?v=3", "a/c.glb?v=3&key=1"),
            ("a/t.json?key=1", "https://example.com/c.glb", "https://example.com/c.glb"),
            ("https://example.com/a/t.json", "../../c.glb", "https://example.com/c.glb"),
            ("https://example.com/a/t.json", "/c.glb", "https://example.com/c.glb"),
            ("a/t.json", "data:,x/../y", "data:,x/../y"),
        ] {
            assert_eq!(resolve(base, reference), resolved, "{reference} in {base}");
        }
    }

    #[test]
    fn a_relative_reference_resolves_to_its_target() {
        for base in ["t.json", "a/t.json", "a/b/t.json", "ab/t.json"] {
            for target in ["c.glb", "a/c.glb", "a/b/c.glb", "x/b/c.glb"] {
                assert_eq!(resolve(base, &relative_to(base, target)), target);
            }
        }
        assert_eq!(relative_to("a/t.json", "a/c.glb"), "c.glb");
    }

    #[test]
    fn secrets_stay_out_of_names() {
        assert_eq!(without_secrets("https://me:word@example.com/a@b/t.json?key=1"), "https://example.com/a@b/t.json");
    }

    #[test]
    fn file_names_survive_encoding() {
        assert_eq!(file_name(&of_file("a b/100%#?é.glb")), "a b/100%#?é.glb");
        assert_eq!(file_name("a%20b.glb?v=1"), "a b.glb");
    }
}
