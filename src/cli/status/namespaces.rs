//! The namespaces that an install serves, by mode.

use k8s_openapi::api::core::v1::Namespace as Stored;

use super::Subject;
use crate::facts::{Facts, Namespace};
use crate::k8s::{self, Labels, Selection};
use crate::model::Mode;
use crate::object::{Kind, Object};
use crate::report::status::{Check, Modes, Topic};
use crate::settings::Resource;

pub(super) struct Served {
    pub name: String,
    pub mode: Mode,
    pub labels: Labels,
    /// Whether a new workload there is judged by SCCs. One that is being deleted takes none.
    pub judges_pods: bool,
}

#[derive(Default)]
pub(super) struct Namespaces {
    pub served: Vec<Served>,
    exempt: usize,
    is_known: bool,
}

impl Namespaces {
    pub async fn read(subject: &Subject<'_>) -> k8s::Result<Self> {
        let Subject { api, settings, .. } = subject;
        let resource = Resource::builtin(Kind::NAMESPACE);
        let facts = Facts::new(settings.clone(), jiff::Timestamp::now);
        let mut namespaces = Self {
            is_known: true,
            ..Self::default()
        };
        for name in &settings.namespaces {
            if let Some(json) = api.get(&resource, "", name).await? {
                namespaces.add(&json, &facts)?;
            }
        }
        if !settings.profile.is_scoped() {
            let mut added = Vec::new();
            let each = |json: &str| added.push(namespaces.add(json, &facts));
            api.list_json(&Selection::all(resource), each).await?;
            added.into_iter().collect::<k8s::Result<()>>()?;
        }
        Ok(namespaces)
    }

    fn add(&mut self, json: &str, facts: &Facts) -> k8s::Result<()> {
        let stored = serde_json::from_str::<Stored>(json)?.metadata;
        let name = stored.name.unwrap_or_default();
        if facts.is_exempt(&name) {
            self.exempt += 1;
            return Ok(());
        }
        let namespace = match Object::parse(Kind::NAMESPACE, json) {
            Ok(object) => Namespace::new(object.meta(), facts),
            Err(_) => Namespace::unknown(&name, facts),
        };
        self.served.push(Served {
            name,
            mode: namespace.mode,
            labels: stored.labels.unwrap_or_default(),
            judges_pods: namespace.has_sccs
                && !namespace.awaits_range
                && stored.deletion_timestamp.is_none(),
        });
        Ok(())
    }

    pub fn in_mode(&self, mode: Mode) -> impl Iterator<Item = &Served> {
        self.served.iter().filter(move |own| own.mode == mode)
    }

    pub fn modes(&self) -> Option<Modes> {
        let modes = [Mode::Enforce, Mode::Warn, Mode::Off];
        let counts = modes.map(|mode| (mode.as_str(), self.in_mode(mode).count()));
        let all = counts.into_iter().chain([("exempt", self.exempt)]);
        self.is_known.then(|| all.collect())
    }

    /// A report that ends in "protected" must not be read as speaking of a namespace that isn't.
    pub fn check_named(&self, name: &str) -> Option<Check> {
        let state = match self.served.iter().find(|own| own.name == name) {
            _ if !self.is_known => return None,
            Some(own) if own.mode == Mode::Enforce => return None,
            Some(own) => format!("is in {}", own.mode.as_str()),
            None => "doesn't exist, or is exempt".to_owned(),
        };
        let name = crate::text::quote(name);
        Some(Topic::Namespaces.warning(format!("{name} {state}, so no pod is refused there")))
    }

    pub fn check(&self) -> Option<Check> {
        if !self.is_known {
            return None;
        }
        let [enforce, warn, off] =
            [Mode::Enforce, Mode::Warn, Mode::Off].map(|mode| self.in_mode(mode).count());
        let counts = format!(
            "{enforce} enforce, {warn} warn, {off} off, {} exempt",
            self.exempt
        );
        Some(if enforce == 0 {
            Topic::Namespaces
                .warning(format!("{counts}: no pod is refused yet"))
                .fix("`tenure audit` says which namespaces are ready for enforce")
        } else {
            Topic::Namespaces.ok(counts)
        })
    }
}
