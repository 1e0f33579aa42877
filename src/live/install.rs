//! Finds Tenure's install in a cluster, whatever its release is called, and reads its config.
//!
//! A tenant can write a ConfigMap that looks like Tenure's. So a cluster-wide install is found through
//! objects that only an administrator writes, and a namespace's own objects speak for it alone.

use std::collections::BTreeSet;
use std::fmt;

use anyhow::Context;
use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::api::rbac::v1::Subject;

use crate::k8s::{self, Api, Selection, WebhookConfiguration};
use crate::model::names;
use crate::object::Kind;
use crate::settings::{Config, Resource};
use crate::text::list;
use crate::yaml::SourceFile;

pub const CONFIG_KEY: &str = "tenure.yaml";
/// The label of everything that the chart makes.
pub const CHART_LABEL: &str = "app.kubernetes.io/name=tenure";
/// Helm 4 leaves a field that someone else has edited, unless it is forced.
pub const HOW_TO_RESTORE: &str =
    "run `helm upgrade` with the release's values, and on Helm 4 with --force-conflicts";
const USUAL_NAME: &str = "tenure";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Install {
    pub namespace: String,
    /// The name of its ConfigMap, Service, ServiceAccount and Deployment.
    pub name: String,
    /// The namespaces of a scoped install, as far as they are known. Empty means the whole cluster.
    pub scope: BTreeSet<String>,
}

impl fmt::Display for Install {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}/{}", self.namespace, self.name)
    }
}

pub enum Search {
    Found(Install),
    Absent,
    /// The user may not look where an install would show.
    Forbidden,
}

/// What the user can see of Tenure in a cluster.
pub struct Presence {
    pub search: Search,
    /// All of the cluster's. `None` if the user may not list them.
    pub configurations: Option<Vec<WebhookConfiguration>>,
}

impl Presence {
    pub const UNKNOWN: Self = Self {
        search: Search::Forbidden,
        configurations: None,
    };

    /// `None` if there is none, or none that the user may see.
    pub fn install(&self) -> Option<&Install> {
        match &self.search {
            Search::Found(install) => Some(install),
            Search::Absent | Search::Forbidden => None,
        }
    }

    /// Says so if the install's webhook configurations are gone.
    pub fn missing_webhooks(&self) -> Option<String> {
        let missing = self
            .install()?
            .missing_among(self.configurations.as_ref()?)?;
        Some(format!("{missing}, so Tenure does not enforce its rules"))
    }

    /// Whether the API server is known not to call Tenure.
    pub fn is_unregistered(&self) -> bool {
        let calls_none = |all: &Vec<_>| all.iter().all(|own| Install::called_by(own).is_none());
        self.missing_webhooks().is_some() || self.configurations.as_ref().is_some_and(calls_none)
    }
}

impl Install {
    /// The install that a webhook configuration sends its requests to, if it is Tenure's.
    pub fn called_by(configuration: &WebhookConfiguration) -> Option<Self> {
        let mut webhooks = configuration.webhooks().iter();
        let enforcing = webhooks.find(|webhook| webhook.name == names::ENFORCING_WEBHOOK)?;
        let service = enforcing.client_config.service.as_ref()?;
        let expressions = enforcing.namespace_selector.match_expressions.iter();
        let scope = expressions
            .flatten()
            .filter(|term| term.key == names::NAMESPACE_NAME && term.operator == "In")
            .flat_map(|term| term.values.iter().flatten().cloned());
        Some(Self {
            namespace: service.namespace.clone(),
            name: service.name.clone(),
            scope: scope.collect(),
        })
    }

    /// Whether both are one release, whatever is known of their scopes.
    pub fn is(&self, other: &Self) -> bool {
        self.namespace == other.namespace && self.name == other.name
    }

    /// The text of its config. `None` if the ConfigMap or its key is gone.
    pub async fn config_text(&self, api: &Api) -> k8s::Result<Option<String>> {
        let config_map: Option<ConfigMap> = api
            .get_as(Kind::CONFIG_MAP, &self.namespace, &self.name)
            .await?;
        Ok(config_map.and_then(|config_map| config_map.data?.remove(CONFIG_KEY)))
    }

    pub fn parse_config(&self, text: String) -> anyhow::Result<Config> {
        let file = SourceFile::new(&format!("{self}/{CONFIG_KEY}"), text);
        Config::parse(&file).map_err(|mistakes| {
            anyhow::anyhow!(
                "the config in the ConfigMap {self} is invalid, or is for another version of Tenure: {mistakes}"
            )
        })
    }

    /// Those that the chart's bindings give rights to. They outlast deleted webhook configurations.
    async fn bound_in(api: &Api, namespace: Option<&str>) -> k8s::Result<Option<Vec<Self>>> {
        let kind = match namespace {
            Some(_) => Kind::ROLE_BINDING,
            None => Kind::CLUSTER_ROLE_BINDING,
        };
        let selection = Selection::all(Resource::builtin(kind))
            .within(namespace.unwrap_or_default())
            .labelled(CHART_LABEL);
        let Some(bindings) = k8s::permitted(api.list_as::<Binding>(&selection).await)? else {
            return Ok(None);
        };
        let installs = bindings.into_iter().filter_map(|binding| {
            let account = binding.subjects?.into_iter().next()?;
            let install = Self {
                namespace: account.namespace?,
                name: account.name,
                scope: namespace.map(str::to_owned).into_iter().collect(),
            };
            (binding.metadata.name? == install.cluster_name()).then_some(install)
        });
        let installs: Vec<Self> = installs.collect();
        // A release's other accounts, such as a job's, are named after its own.
        let is_companion = |install: &Self| {
            installs.iter().any(|main| {
                main.namespace == install.namespace
                    && install.name.starts_with(&format!("{}-", main.name))
            })
        };
        let main = installs.iter().filter(|install| !is_companion(install));
        Ok(Some(main.cloned().collect()))
    }

    /// Says which of its webhook configurations are not among the cluster's, if any are not.
    pub fn missing_among(&self, configurations: &[WebhookConfiguration]) -> Option<String> {
        let name = self.cluster_name();
        let is_missing = |kind: &Kind| {
            let mut own = configurations.iter().filter(|own| own.name() == name);
            !own.any(|own| own.kind() == *kind)
        };
        let missing = WebhookConfiguration::KINDS.into_iter().filter(is_missing);
        let kinds: Vec<&str> = missing.map(|kind| kind.name).collect();
        let verb = if kinds.len() == 1 { "is" } else { "are" };
        (!kinds.is_empty())
            .then(|| format!("the {} {name} {verb} missing", kinds.join(" and the ")))
    }

    /// How its webhook configurations are brought back, or up to date.
    pub fn how_to_register(&self) -> &'static str {
        if self.scope.is_empty() {
            HOW_TO_RESTORE
        } else {
            "have an administrator apply the chart with webhooksOnly=true, as in docs/scoped.md"
        }
    }

    /// The name of its webhook configurations, and of its rights in what it serves.
    pub fn cluster_name(&self) -> String {
        if self.scope.is_empty() {
            self.name.clone()
        } else {
            format!("{}.{}", self.name, self.namespace)
        }
    }
}

/// A RoleBinding or a ClusterRoleBinding.
#[derive(serde::Deserialize)]
struct Binding {
    metadata: kube::api::ObjectMeta,
    subjects: Option<Vec<Subject>>,
}

/// Finds the install that serves `namespaces`. With none, it is the cluster-wide one, else that of the
/// kubeconfig's namespace, else the only one.
pub async fn find(api: &Api, namespaces: &[String]) -> anyhow::Result<Presence> {
    let configurations = k8s::permitted(WebhookConfiguration::list(api).await)
        .context("can't list the webhook configurations")?;
    Ok(Presence {
        search: search(api, namespaces, configurations.as_deref()).await?,
        configurations,
    })
}

async fn search(
    api: &Api,
    namespaces: &[String],
    configurations: Option<&[WebhookConfiguration]>,
) -> anyhow::Result<Search> {
    let home = [api.own_namespace().to_owned()];
    let nearby = if namespaces.is_empty() {
        &home
    } else {
        namespaces
    };
    let mut installs = Vec::new();
    let registered = configurations.into_iter().flatten();
    add(&mut installs, registered.filter_map(Install::called_by));
    let mut has_seen_all = configurations.is_some();
    if !installs.iter().any(|install| install.scope.is_empty()) {
        let bound = Install::bound_in(api, None)
            .await
            .context("can't list the ClusterRoleBindings")?;
        has_seen_all |= bound.is_some();
        add(&mut installs, bound.into_iter().flatten());
    }
    if let Some(install) = choose(&installs, namespaces, &home[0])? {
        return Ok(Search::Found(install));
    }

    if !has_seen_all && let Some(install) = by_usual_name(api, USUAL_NAME).await? {
        add(&mut installs, [install]);
    }
    // A scoped install has no webhooks until an administrator applies them.
    for namespace in nearby {
        if installs.iter().any(|install| install.scope.is_empty()) {
            break;
        }
        let bound = Install::bound_in(api, Some(namespace))
            .await
            .with_context(|| format!("can't list the RoleBindings in {namespace}"))?;
        match bound {
            Some(bound) => add(&mut installs, bound),
            None => add(&mut installs, by_usual_name(api, namespace).await?),
        }
    }
    Ok(match choose(&installs, namespaces, &home[0])? {
        Some(install) => Search::Found(install),
        None if has_seen_all => Search::Absent,
        None => Search::Forbidden,
    })
}

/// For a user who may read a ConfigMap, and nothing that leads to it.
async fn by_usual_name(api: &Api, namespace: &str) -> anyhow::Result<Option<Install>> {
    let mut install = Install {
        namespace: namespace.to_owned(),
        name: USUAL_NAME.to_owned(),
        scope: BTreeSet::new(),
    };
    let Some(text) = k8s::permitted(install.config_text(api).await)?.flatten() else {
        return Ok(None);
    };
    install.scope = install.parse_config(text)?.namespaces.into_iter().collect();
    Ok(Some(install))
}

fn add(installs: &mut Vec<Install>, more: impl IntoIterator<Item = Install>) {
    for install in more {
        match installs.iter_mut().find(|known| known.is(&install)) {
            Some(known) if !known.scope.is_empty() => known.scope.extend(install.scope),
            Some(_) => {}
            None => installs.push(install),
        }
    }
}

fn choose(
    installs: &[Install],
    namespaces: &[String],
    home: &str,
) -> anyhow::Result<Option<Install>> {
    let those = |test: &dyn Fn(&Install) -> bool| -> Vec<&Install> {
        installs.iter().filter(|install| test(install)).collect()
    };
    let serves =
        |install: &Install, name: &str| install.scope.contains(name) || install.namespace == name;
    let cluster_wide = those(&|install| install.scope.is_empty());
    let preferences = if namespaces.is_empty() {
        vec![
            cluster_wide,
            those(&|install| serves(install, home)),
            those(&|_| true),
        ]
    } else {
        let mut scoped =
            those(&|install| namespaces.iter().any(|name| install.scope.contains(name)));
        let is_left_out =
            |name: &String| !scoped.iter().any(|install| install.scope.contains(name));
        if namespaces.iter().any(is_left_out) {
            scoped.extend(cluster_wide);
        }
        vec![
            scoped,
            those(&|install| namespaces.contains(&install.namespace)),
        ]
    };
    match preferences.iter().find(|found| !found.is_empty()) {
        None => Ok(None),
        Some(found) => match found[..] {
            [only] => Ok(Some(only.clone())),
            _ => anyhow::bail!(
                "there are several installs of Tenure: {}; name the namespaces of one with -n",
                list(found)
            ),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_install_that_serves_the_namespaces_is_chosen() {
        let install = |namespace: &str, scope: &[&str]| Install {
            namespace: namespace.to_owned(),
            name: "tenure".to_owned(),
            scope: scope.iter().map(|name| (*name).to_owned()).collect(),
        };
        let all = [
            install("platform", &[]),
            install("a", &["a", "a-dev"]),
            install("b-tools", &["b"]),
        ];
        let scoped = &all[1..];
        for (installs, namespaces, home, expected) in [
            (&all[..], "", "a", "platform"),
            (&all, "shop", "a", "platform"),
            (&all, "a-dev a", "b", "a"),
            (&all, "a shop", "a", "several"),
            (&all, "a b", "a", "several"),
            (scoped, "", "a-dev", "a"),
            (scoped, "", "default", "several"),
            (scoped, "b-tools", "default", "b-tools"),
            (scoped, "shop", "a", "none"),
            (&all[2..], "", "default", "b-tools"),
            (&[], "", "default", "none"),
        ] {
            let wanted: Vec<_> = namespaces.split_whitespace().map(str::to_owned).collect();
            let chosen = match choose(installs, &wanted, home) {
                Ok(Some(install)) => install.namespace,
                Ok(None) => "none".to_owned(),
                Err(_) => "several".to_owned(),
            };
            assert_eq!(chosen, expected, "-n {namespaces:?} from {home}");
        }
    }
}
