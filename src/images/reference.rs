//! An image's name, read as the kubelet reads it.
//!
//! <https://github.com/distribution/reference/blob/main/normalize.go>

use anyhow::ensure;

use super::digest::Digest;

pub const DOCKER_HUB: &str = "docker.io";
const MAX_NAME_BYTES: usize = 255;
const MAX_TAG_BYTES: usize = 128;

#[derive(Debug)]
pub struct Reference {
    /// With its port, if it has one.
    pub registry: String,
    pub repository: String,
    pub tag: String,
    /// It wins over the tag.
    pub digest: Option<Digest>,
}

impl Reference {
    pub fn parse(text: &str) -> anyhow::Result<Self> {
        let (name, digest) = match text.split_once('@') {
            Some((name, digest)) => (name, Some(digest.to_owned().try_into()?)),
            None => (text, None),
        };
        let (registry, rest) = match name.split_once('/') {
            Some(("index.docker.io", rest)) => (DOCKER_HUB, rest),
            Some((first, rest)) if names_a_host(first) => (first, rest),
            _ => (DOCKER_HUB, name),
        };
        let (path, tag) = rest.split_once(':').unwrap_or((rest, "latest"));
        ensure!(
            is_host(registry)
                && path.len() <= MAX_NAME_BYTES
                && path.split('/').all(is_component)
                && is_tag(tag),
            "it is not a valid image name"
        );
        let is_official = registry == DOCKER_HUB && !path.contains('/');
        Ok(Self {
            registry: registry.to_ascii_lowercase(),
            repository: format!("{}{path}", if is_official { "library/" } else { "" }),
            tag: tag.to_owned(),
            digest,
        })
    }
}

fn names_a_host(first: &str) -> bool {
    first == "localhost" || first.contains(|c: char| c == '.' || c == ':' || c.is_uppercase())
}

fn is_host(registry: &str) -> bool {
    let host = match registry.rsplit_once(':') {
        Some((host, port)) if port.parse::<u16>().is_ok() && !port.starts_with('+') => host,
        _ => registry,
    };
    if let Some(address) = host.strip_prefix('[').and_then(|h| h.strip_suffix(']')) {
        return address.parse::<std::net::Ipv6Addr>().is_ok();
    }
    host.split('.').all(|label| {
        !label.is_empty() && (label.bytes()).all(|b| b.is_ascii_alphanumeric() || b == b'-')
    })
}

fn is_component(component: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_separator = |run: &str| matches!(run, "." | "_" | "__") || run.chars().all(|c| c == '-');
    component.starts_with(is_plain)
        && component.ends_with(is_plain)
        && component.split(is_plain).all(is_separator)
}

fn is_tag(tag: &str) -> bool {
    let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    tag.len() <= MAX_TAG_BYTES
        && tag.starts_with(is_word)
        && tag.chars().all(|c| is_word(c) || c == '.' || c == '-')
}

#[cfg(test)]
mod tests {
    #![allow(clippy::unwrap_used)]

    use super::*;

    #[test]
    fn names_are_completed_as_by_the_kubelet() {
        for (text, expected) in [
            ("nginx", "docker.io library/nginx latest"),
            ("index.docker.io/nginx:1.2", "docker.io library/nginx 1.2"),
            ("team/a__b--c.d:V_1", "docker.io team/a__b--c.d V_1"),
            ("localhost:5000", "docker.io library/localhost 5000"),
            ("localhost/app", "localhost app latest"),
            ("Example.com:5000/a/b:c", "example.com:5000 a/b c"),
            ("[::1]:5000/app", "[::1]:5000 app latest"),
        ] {
            let name = Reference::parse(text).unwrap();
            let parts = [name.registry, name.repository, name.tag];
            assert_eq!(parts.join(" "), expected);
        }
        for text in [
            "",
            "Nginx",
            "app:",
            "app:a/b",
            "a.b/../c",
            "a.b/c?d",
            "a.b#/c",
            "https://a.b/c",
            "user@a.b/c",
            "app@sha256:12",
            "$(IMAGE)",
        ] {
            assert!(Reference::parse(text).is_err(), "{text}");
        }
    }
}
