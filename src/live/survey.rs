//! Warns, as a namespace is switched to `enforce`, of what that does to its workloads.

use tokio::time::Instant;

use super::Cluster;
use crate::engine::Survey;
use crate::facts::Namespace;
use crate::k8s::{Listed, Selection, Unreadable};
use crate::model::Finding;
use crate::rules::catalog;

const MAX_WARNINGS: usize = 12;

impl Cluster {
    pub(super) async fn survey(&self, namespace: &Namespace, deadline: Instant) -> Vec<Finding> {
        let mut warnings = Vec::new();
        let mut unshown = 0_usize;
        let mut survey = Survey::for_switch();
        let mut each = |listed: Listed| {
            let assessed =
                listed.and_then(
                    |item| match survey.assess(item, namespace, &self.facts.read()) {
                        Ok(assessment) => Ok(assessment.warning(item)),
                        Err(invalid) => Err(Unreadable {
                            object: item.reference(),
                            invalid,
                        }),
                    },
                );
            let unreadable = |Unreadable { object, invalid }| {
                Some(Finding::warning(
                    catalog::ENFORCE,
                    "",
                    format!("{object} can't be read: {invalid}"),
                ))
            };
            match assessed.unwrap_or_else(unreadable) {
                Some(warning) if warnings.len() < MAX_WARNINGS => warnings.push(warning),
                Some(_) => unshown += 1,
                None => {}
            }
        };
        let list_all = async {
            for row in self.settings.kinds.with_pods() {
                self.api
                    .list(
                        &Selection::all(row.resource.clone()).within(&namespace.name),
                        &mut each,
                    )
                    .await?;
            }
            // These come last, as their pods have been seen. One that fails must not hide the others.
            let of_operators = self.settings.kinds.of_operators().collect::<Vec<_>>();
            let mut result = Ok(());
            for row in self.api.installed(of_operators.into_iter()).await? {
                let selection = Selection::all(row.resource.clone()).within(&namespace.name);
                result = self.api.list(&selection, &mut each).await.and(result);
            }
            anyhow::Ok(result?)
        };
        let is_whole = matches!(
            tokio::time::timeout_at(deadline, list_all).await,
            Ok(Ok(()))
        );
        for (object, change) in survey.id_changes(namespace) {
            if warnings.len() < MAX_WARNINGS {
                let message = format!(
                    "{} {}: {}",
                    object.kind().name,
                    object.name(),
                    change.message
                );
                warnings.push(Finding { message, ..change });
            } else {
                unshown += 1;
            }
        }
        if unshown > 0 || !is_whole {
            let lack = if is_whole {
                format!("{unshown} more are affected")
            } else {
                "not all of its workloads could be read".to_owned()
            };
            let help = format!(
                "run: tenure audit -n {}",
                crate::text::shell_word(&namespace.name)
            );
            warnings.push(Finding::warning(catalog::ENFORCE, "", lack).help(help));
        }
        warnings
    }
}
