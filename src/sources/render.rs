//! Runs `helm` and `kustomize`, with neither plugins nor exec.

use std::ffi::OsString;
use std::io::{ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tempfile::NamedTempFile;

use super::complaint::{cause, cause_of_build};
use super::file::MAX_FILE_BYTES;
use crate::yaml::SourceFile;

/// What a stock OpenShift serves beyond Kubernetes. Charts look for these, by version or by kind.
const OPENSHIFT_APIS: [(&str, &str); 10] = [
    ("apps.openshift.io/v1", "DeploymentConfig"),
    ("build.openshift.io/v1", "BuildConfig"),
    ("config.openshift.io/v1", "ClusterVersion"),
    ("image.openshift.io/v1", "ImageStream"),
    ("monitoring.coreos.com/v1", "ServiceMonitor"),
    ("project.openshift.io/v1", "Project"),
    ("route.openshift.io/v1", "Route"),
    ("security.internal.openshift.io/v1", "RangeAllocation"),
    ("security.openshift.io/v1", "SecurityContextConstraints"),
    ("template.openshift.io/v1", "Template"),
];
/// A chart is rendered for this version of Kubernetes if none is known, and if the chart allows it.
const DEFAULT_MINOR: u32 = 34;
/// How many other versions are tried for a chart that rules that one out.
const MAX_OTHER_VERSIONS: usize = 8;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("rendering it takes {0}, which is not on the path")]
    MissingTool(&'static str),
    /// The tool refused, in these words.
    #[error("{tool} can't render it: {message}")]
    Refused { tool: &'static str, message: String },
    #[error("what it renders is past the limit of {} MiB", MAX_FILE_BYTES >> 20)]
    TooLarge,
    #[error("the kustomization in {0} can't be read")]
    Unreadable(String),
    #[error("it leads to {0}, which is outside the repository")]
    Outside(String),
    /// With the name of Flux's Kustomization.
    #[error("as Flux's Kustomization {0} deploys it, {1}")]
    AsFlux(String, Box<Error>),
    #[error("can't render it: {0}")]
    Io(#[from] std::io::Error),
}

/// What `helm template` is told about the release and the cluster.
#[derive(Clone)]
pub struct Release {
    /// Without one, Helm writes `release-name`.
    pub name: Option<String>,
    pub namespace: String,
    /// The `34` of Kubernetes 1.34, if it is known.
    pub kubernetes_minor: Option<u32>,
    pub is_on_openshift: bool,
    /// Later files win.
    pub values: Vec<PathBuf>,
}

/// Values files that any number of renders can read.
pub struct ValuesFiles {
    pub paths: Vec<PathBuf>,
    /// Of pipes and standard input, which can be read only once. Only their owner can read these.
    _copies: Vec<NamedTempFile>,
}

impl ValuesFiles {
    pub fn open(named: &[PathBuf]) -> anyhow::Result<Self> {
        let mut paths = Vec::new();
        let mut copies = Vec::new();
        for path in named {
            // For Helm, `/dev/stdin` would be another file.
            if path.is_file() && !path.starts_with("/dev") && !path.starts_with("/proc") {
                paths.push(path.clone());
                continue;
            }
            let mut copy = NamedTempFile::new()?;
            copy.write_all(&super::read_file(path)?.original_bytes())?;
            paths.push(copy.path().to_owned());
            copies.push(copy);
        }
        Ok(Self {
            paths,
            _copies: copies,
        })
    }
}

/// Renders a chart's folder or archive.
pub fn chart(path: &Path, release: &Release) -> Result<SourceFile, Error> {
    let first = (release.kubernetes_minor.unwrap_or(DEFAULT_MINOR), 0);
    let rendered = template(path, release, first);
    let Some(refusal) = refusal_of_version(&rendered) else {
        return rendered;
    };
    // The chart can be installed only where its `kubeVersion` allows. A known version has no patch level.
    let is_possible = |version: &Version| {
        *version != first
            && release
                .kubernetes_minor
                .is_none_or(|minor| minor == version.0)
    };
    let others = versions_near(refusal).into_iter().filter(is_possible);
    others
        .take(MAX_OTHER_VERSIONS)
        .map(|version| template(path, release, version))
        .find(|rendered| refusal_of_version(rendered).is_none())
        .unwrap_or_else(|| {
            Err(Error::Refused {
                tool: "helm",
                message: format!("{refusal}; choose another version with --kube-version"),
            })
        })
}

/// The `34` and the `2` of Kubernetes 1.34.2.
type Version = (u32, u32);

/// Helm's words, if it refused because of a chart's `kubeVersion`. They quote that.
fn refusal_of_version(rendered: &Result<SourceFile, Error>) -> Option<&str> {
    match rendered {
        Err(Error::Refused { message, .. })
            if message.starts_with("chart requires kubeVersion") =>
        {
            Some(message)
        }
        _ => None,
    }
}

/// The versions at and beside the bounds that a refusal quotes: from the default down, and then up.
fn versions_near(refusal: &str) -> Vec<Version> {
    let constraint = refusal.split(" which ").next().unwrap_or_default();
    let mut versions = Vec::new();
    for word in constraint.split(|c: char| !c.is_ascii_digit() && c != '.') {
        let mut numbers = word.split('.').map(|number| number.parse::<u32>().ok());
        if let (Some(Some(1)), Some(Some(minor))) = (numbers.next(), numbers.next()) {
            let patch = numbers.next().flatten().unwrap_or(0);
            let beside = [minor.saturating_sub(1), minor.saturating_add(1)];
            versions.push((minor, patch));
            versions.extend(beside.map(|minor| (minor, 0)));
        }
    }
    versions.sort_by_key(|(minor, patch)| {
        (
            *minor > DEFAULT_MINOR,
            minor.abs_diff(DEFAULT_MINOR),
            *patch,
        )
    });
    versions.dedup();
    versions
}

fn template(chart: &Path, release: &Release, (minor, patch): Version) -> Result<SourceFile, Error> {
    let no_plugins = tempfile::tempdir()?;
    // Helm would take a relative path for a flag, a repository's chart or a URL if it could.
    let mut helm = Command::new("helm");
    helm.env("HELM_PLUGINS", no_plugins.path())
        .arg("template")
        .args(&release.name)
        .arg(std::path::absolute(chart)?)
        .arg("--include-crds")
        .arg(format!("--namespace={}", release.namespace))
        .arg(format!("--kube-version=1.{minor}.{patch}"));
    for file in &release.values {
        // Helm reads this flag as a row of CSV.
        let file = std::path::absolute(file)?;
        let cell = file.to_string_lossy().replace('"', "\"\"");
        helm.arg(format!("--values=\"{cell}\""));
    }
    if release.is_on_openshift {
        for (version, kind) in OPENSHIFT_APIS {
            helm.arg(format!("--api-versions={version},{version}/{kind}"));
        }
    }
    output_of("helm", &mut helm, chart)
}

/// Builds the Kustomization in a folder.
pub fn kustomization(folder: &Path) -> Result<SourceFile, Error> {
    build(folder, &[])
}

/// Builds a folder of links to the files of a Kustomization that is known to build. Kustomize
/// would take those for files outside the folder.
pub fn kustomization_of_links(folder: &Path) -> Result<SourceFile, Error> {
    build(folder, &["--load-restrictor=LoadRestrictionsNone"])
}

fn build(folder: &Path, flags: &[&str]) -> Result<SourceFile, Error> {
    let target = OsString::from(std::path::absolute(folder)?);
    let run = |tool, verb| {
        output_of(
            tool,
            Command::new(tool).arg(verb).arg(&target).args(flags),
            folder,
        )
    };
    match run("kustomize", "build") {
        Err(Error::MissingTool(_)) => match run("kubectl", "kustomize") {
            Err(Error::MissingTool(_)) => Err(Error::MissingTool("kustomize or kubectl")),
            built => built,
        },
        built => built,
    }
}

fn output_of(tool: &'static str, command: &mut Command, root: &Path) -> Result<SourceFile, Error> {
    // A file can't fill up and block the tool, as a second pipe could.
    let mut complaints = tempfile::tempfile()?;
    let started = command
        // A remote base must not stop to ask for a password.
        .env("GIT_TERMINAL_PROMPT", "0")
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(complaints.try_clone()?)
        .spawn();
    let mut child = match started {
        Err(error) if error.kind() == ErrorKind::NotFound => return Err(Error::MissingTool(tool)),
        started => started?,
    };
    let mut rendered = Vec::new();
    if let Some(output) = child.stdout.take() {
        output.take(MAX_FILE_BYTES + 1).read_to_end(&mut rendered)?;
    }
    // The pipe is closed by now, which ends a tool that has more to write.
    let status = child.wait()?;
    if rendered.len() as u64 > MAX_FILE_BYTES {
        return Err(Error::TooLarge);
    }
    if status.success() {
        return Ok(SourceFile::decode(&super::paths::name(root), &rendered));
    }
    let mut message = Vec::new();
    std::io::Seek::rewind(&mut complaints)?;
    complaints.take(1 << 20).read_to_end(&mut message)?;
    let cause = if tool == "helm" {
        cause
    } else {
        cause_of_build
    };
    let message = cause(&String::from_utf8_lossy(&message)).unwrap_or_else(|| status.to_string());
    Err(Error::Refused { tool, message })
}
