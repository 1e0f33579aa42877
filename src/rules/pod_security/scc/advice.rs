//! What would get a refused pod admitted: `sidecars` entries, a wider `strip`, a Grant, or several.

use std::collections::BTreeSet;

use serde_json::json;

use super::{Evaluator, Place, Proposal, mesh};
use crate::model::grant::{Allow, Allowance, Validity};
use crate::model::{Advice, Strip, names};
use crate::text::{list, shell_quote, shell_word, shorten};
use crate::yaml::emit;

/// A longer Grant is left to `tenure grant`, so that a denial can still be read.
const MAX_COMMAND_BYTES: usize = 4_096;
const MAX_ALLOW_CHARACTERS: usize = 400;
const ANY_UID: &str = "The image must then work under any UID.";

impl Evaluator<'_> {
    pub fn advice(&self) -> Option<Advice> {
        if let Some(advice) = self.debugging() {
            return Some(advice);
        }
        if !self.pod.is_running() {
            return self.way_out();
        }
        let rule = "A running pod takes a new image or container only if an SCC admits all of it as it is.";
        let recreated = self.pod.recreated();
        let recreated = Evaluator {
            pod: &recreated,
            ..self.clone()
        };
        let way_out = if self.admit(Strip::ALL).is_none() && recreated.is_admitted() {
            Some(Advice::text(
                "It would be admitted if it were created again.",
            ))
        } else {
            self.way_out().or_else(|| {
                Some(Advice::text("It must be created again.").then(recreated.way_out()))
            })
        };
        Some(Advice::text(rule).then(way_out))
    }

    fn is_admitted(&self) -> bool {
        self.admit(self.strip).is_some()
    }

    /// For a pod that is refused only for the container that `kubectl debug` adds to it, or to its copy.
    fn debugging(&self) -> Option<Advice> {
        let rest = self.pod.without_debugger()?;
        let rest = Evaluator {
            pod: &rest,
            ..self.clone()
        };
        let text = "To debug it, pass --profile=restricted to `kubectl debug`.";
        rest.is_admitted().then(|| Advice::text(text))
    }

    fn way_out(&self) -> Option<Advice> {
        if let Some(wider) = self.wider_strip() {
            let or_grant = self.grant("Or, to keep what it has, ");
            let advice = self.strip_advice(wider).then(or_grant);
            return Some(advice.then(self.expired_grant()));
        }
        self.sidecars().or_else(|| {
            let advice = [
                self.without_required_scc(),
                self.expired_grant(),
                self.grant(""),
            ];
            advice
                .into_iter()
                .flatten()
                .reduce(|all, next| all.then(Some(next)))
        })
    }

    /// For a pod that needs the UIDs of its service mesh allowed.
    fn sidecars(&self) -> Option<Advice> {
        let is_mesh = |place| mesh::owns_uid_at(self.pod, place);
        if !self
            .pod
            .contexts()
            .any(|(place, context)| context.run_as_user.is_some() && is_mesh(place))
        {
            return None;
        }
        if !self.facts.settings.profile.extends_sccs() {
            let text = "A service mesh's containers keep their UIDs, and `sidecars` don't apply on OpenShift. \
                        Have the mesh use a UID from the namespace's range other than the first, or use another SCC.";
            let closest = self
                .closest()
                .map(|scc| self.explain(scc).violations)
                .unwrap_or_default();
            let is_uid_refused = closest
                .iter()
                .any(|finding| finding.help.as_deref() == Some(mesh::FIX));
            return is_uid_refused.then(|| Advice::text(text).then(self.grant("")));
        }
        let assuming = Evaluator {
            assumes_sidecars: true,
            ..self.clone()
        };
        let admission = assuming
            .admit(self.strip)
            .or_else(|| assuming.admit(Strip::ALL));
        let entries = self.sidecar_entries(&admission?.outcome.assumed_sidecars);
        let text = format!(
            "A service mesh's containers keep their UIDs. Add [{}] to `sidecars` in Tenure's config.",
            list(entries)
        );
        let then = if assuming.is_admitted() {
            None
        } else {
            assuming.wider_strip().map(|wider| self.strip_advice(wider))
        };
        Some(Advice::text(text).then(then))
    }

    fn sidecar_entries(&self, uids: &[(Place, i64)]) -> BTreeSet<String> {
        let mut entries = BTreeSet::new();
        for &(place, uid) in uids {
            let users = self
                .pod
                .container(place)
                .map_or_else(|| self.pod.heirs_of_pod_uid().collect(), |own| vec![own]);
            entries.extend(
                users
                    .iter()
                    .map(|user| format!("{{name: {}, uid: {uid}}}", user.name.as_str())),
            );
        }
        entries
    }

    /// The least `strip` under which a usable SCC admits the pod.
    fn wider_strip(&self) -> Option<Strip> {
        let removals = self.admit(Strip::ALL)?.outcome.removals;
        let fields = removals.iter().map(|removal| removal.field);
        Some(fields.fold(self.strip, Strip::with))
    }

    fn strip_advice(&self, wider: Strip) -> Advice {
        if self.can_strip {
            self.how_to_strip(&format!("A wider strip would admit it. {ANY_UID}"), wider)
        } else {
            Advice::text(format!(
                "It would be admitted without those fields, which `tenure fix` removes. {ANY_UID}"
            ))
        }
    }

    fn how_to_strip(&self, lead: &str, wider: Strip) -> Advice {
        let annotation = format!("{}={wider}", names::STRIP);
        let text = format!("{lead} Annotate the {} with {annotation}", self.holder());
        if self.pod.meta.annotation(names::STRIP).is_some() {
            return Advice::text(format!("{text}."));
        }
        let command = format!(
            "kubectl annotate namespace {} {annotation} --overwrite",
            shell_word(&self.namespace.name)
        );
        Advice::new(format!("{text}, or the whole namespace:"), Some(command))
    }

    /// Where an annotation goes. A controller's pod that is refused never exists to be annotated.
    fn holder(&self) -> &'static str {
        if self.pod.path.is_empty() && self.pod.meta.controller().is_none() {
            "pod"
        } else {
            "pod template"
        }
    }

    fn without_required_scc(&self) -> Option<Advice> {
        self.required()?;
        let mut usable = self.usable.iter().copied();
        let scc = usable.find(|scc| self.passes(*scc, self.strip))?;
        Some(Advice::text(format!(
            "{} would admit it without the annotation {}.",
            scc.name(),
            names::REQUIRED_SCC
        )))
    }

    fn expired_grant(&self) -> Option<Advice> {
        self.grants.iter().find_map(|grant| {
            let Validity::Expired(end) = grant.validity(self.facts.clock) else {
                return None;
            };
            let text = || Advice::text(format!("{grant} admitted it until {end}."));
            self.passes(self.facts.scc_of(grant)?, self.strip)
                .then(text)
        })
    }

    /// The smallest Grant, and a smaller one too if a wider `strip` makes that enough.
    fn grant(&self, lead: &str) -> Option<Advice> {
        let proposal = self.propose(Allow::NOTHING, self.strip)?;
        let advice = self.how_to_grant(lead, &proposal);
        let with_strip = if lead.is_empty() && self.can_strip {
            self.grant_with_strip(&proposal)
        } else {
            None
        };
        let caution =
            (!proposal.cautions.is_empty()).then(|| Advice::text(proposal.cautions.join(" ")));
        Some(
            advice
                .then(with_strip)
                .then(self.pod_security(&proposal))
                .then(caution),
        )
    }

    fn grant_with_strip(&self, alone: &Proposal) -> Option<Advice> {
        let size = |proposal: &Proposal| proposal.grant.spec.allow.iter().count();
        let stripped = alone
            .grant
            .spec
            .allow
            .iter()
            .filter_map(Allowance::strippable);
        let wider = stripped.fold(self.strip, Strip::with);
        if wider == self.strip {
            return None;
        }
        let smaller = self.propose(Allow::NOTHING, wider)?;
        (size(&smaller) < size(alone)).then(|| {
            let lead =
                format!("Or, a wider strip and less of a grant would do together. {ANY_UID}");
            let grant = self.how_to_grant("With that, ", &smaller);
            self.how_to_strip(&lead, wider).then(Some(grant))
        })
    }

    fn how_to_grant(&self, lead: &str, proposal: &Proposal) -> Advice {
        let profile = &self.facts.settings.profile;
        let spec = &proposal.grant.spec;
        let what = match (&proposal.scc, lead.is_empty()) {
            (None, true) => "A Grant",
            (None, false) => "a Grant",
            (Some(_), true) => "An SCC",
            (Some(_), false) => "an SCC",
        };
        let allow = shorten(&spec.allow.to_string(), MAX_ALLOW_CHARACTERS).into_owned();
        let gives = match &spec.scc {
            Some(scc) if spec.allow.is_empty() => format!("with all of {scc}"),
            Some(scc) => format!("that adds {allow} to {scc}"),
            None => format!("that allows {allow}"),
        };
        let mut text = format!("{lead}{what} {gives} would admit it.");
        // `tenure grant` takes Helm's placeholder out, or else warns of it.
        let has_placeholder = || profile.is_from_files() && proposal.has_release_placeholder();
        if profile.grants_by_config_only() && !has_placeholder() {
            let entry = emit::inline(&json!(spec));
            return Advice::text(format!(
                "{text} Add {entry} to `grants` in Tenure's config."
            ));
        }
        let command = (!profile.is_from_files()).then(|| command_to_apply(proposal));
        let Some(command) = command.filter(|command| command.len() <= MAX_COMMAND_BYTES) else {
            return Advice::text(format!("{text} `tenure grant` prints it."));
        };
        if let Some(scc) = proposal.scc_to_require() {
            let annotation = format!("{}={scc}", names::REQUIRED_SCC);
            text = format!("{text} Annotate the {} with {annotation}.", self.holder());
        } else if proposal.scc.is_none() && !spec.is_targeted() {
            text.push_str(" As the pod has no labels, it is for the whole service account.");
        }
        Advice::new(
            format!("{text} An administrator can apply it:"),
            Some(command),
        )
    }

    fn pod_security(&self, proposal: &Proposal) -> Option<Advice> {
        let first = proposal.still_refused.first()?;
        Some(Advice::text(format!(
            "Pod Security Admission would still refuse it: {}. The label {} of namespace {} must be lowered too.",
            first.message,
            names::POD_SECURITY_LEVEL,
            self.namespace.name,
        )))
    }
}

/// JSON survives being flattened to one line, as it is in Events and warnings.
fn command_to_apply(proposal: &Proposal) -> String {
    let objects: Vec<String> = proposal.objects().iter().map(emit::json).collect();
    format!(
        "printf %s {} | kubectl apply -f -",
        shell_quote(&objects.concat())
    )
}
