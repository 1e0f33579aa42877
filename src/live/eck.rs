//! Reads ECK's operators and their ConfigMaps, whatever those are named.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout_at};

use super::Cluster;
use crate::k8s::{self, Listed, Selection};
use crate::model::eck;
use crate::object::{Invalid, Item, Kind, Object, ObjectRef};
use crate::settings::{Feed, Resource};

/// An edit is judged and recorded in the ledger when it is made, so the index may lag this much.
const REREAD: Duration = Duration::from_secs(30);
/// Between two reads, as a tenant can make any number of workloads that look like operators.
const PACE: Duration = Duration::from_millis(100);

/// A namespace's operators, and the workloads that may be one but can't be read.
pub(super) type Operators = Vec<(ObjectRef, Result<eck::Operator, Invalid>)>;

impl Cluster {
    /// A consistent read of a namespace's operators, the ConfigMaps that they mount, and `also`.
    /// It leaves out `replaced`, which a request is about to overwrite and may be mending.
    pub(super) async fn read_eck(
        &self,
        namespace: &str,
        also: &[String],
        replaced: Option<&ObjectRef>,
    ) -> anyhow::Result<eck::Install> {
        let mut install = eck::Install::default();
        if !self.can_reach(namespace) {
            return Ok(install);
        }
        let listed = self
            .eck_operators
            .read(namespace, self.list_operators(namespace))
            .await?;
        for (object, operator) in listed.iter() {
            if Some(object) != replaced {
                let key = (object.clone(), "");
                install.operators.insert(key, operator.clone()?);
            }
        }
        let mut names = install.config_maps();
        names.extend(also.iter().cloned());
        for name in names {
            let config_map = ObjectRef::new(Kind::CONFIG_MAP, namespace, &name);
            if Some(&config_map) != replaced
                && let Some(json) = self.get(&config_map).await?
            {
                let scope = crate::rules::ownership::eck::scope_in(Item::new(
                    Kind::CONFIG_MAP,
                    &Object::parse(Kind::CONFIG_MAP, &json)?,
                ))?;
                install.configs.extend(scope.map(|scope| (name, scope)));
            }
        }
        Ok(install)
    }

    async fn list_operators(&self, namespace: &str) -> k8s::Result<Operators> {
        let mut operators = Operators::new();
        let mut each = |listed: Listed| {
            let (object, operator) = match listed {
                Ok(item) => (
                    item.reference(),
                    crate::rules::ownership::eck::operator(item),
                ),
                Err(unreadable) => (unreadable.object, Err(unreadable.invalid)),
            };
            operators.extend(operator.transpose().map(|operator| (object, operator)));
        };
        for kind in eck::OPERATOR_KINDS {
            let selection = Selection::all(Resource::builtin(kind)).within(namespace);
            self.api.list(&selection, &mut each).await?;
        }
        Ok(operators)
    }

    /// A watch can select ConfigMaps by one name only, so those with other names are read in turn.
    pub(super) async fn follow_mounted_config_maps(self: Arc<Self>) {
        let mut followed = BTreeSet::new();
        let mut next_reread = Instant::now() + REREAD;
        loop {
            let _ = timeout_at(next_reread, self.eck_changed.notified()).await;
            let is_reread = Instant::now() >= next_reread;
            let mut mounted: BTreeSet<ObjectRef> = self.facts.read().eck_config_maps().collect();
            mounted
                .retain(|config_map| config_map.name() != self.settings.ownership.eck_config_map);
            for unmounted in followed.difference(&mounted) {
                self.facts.write().delete(Feed::EckConfigs, unmounted);
            }
            for config_map in mounted
                .iter()
                .filter(|config_map| is_reread || !followed.contains(*config_map))
            {
                if let Err(error) = self.refresh(config_map, &[Feed::EckConfigs]).await {
                    tracing::warn!(%config_map, problem = %error, "can't read an ECK operator's settings");
                }
                sleep(PACE).await;
            }
            followed = mounted;
            if is_reread {
                next_reread = Instant::now() + REREAD;
            }
        }
    }
}
