//! Turns the platform, the scope, `--stock` and the objects' origin into named answers, so that no
//! rule has to ask where it runs.

use crate::model::{IdRange, Mode, Platform};

/// Where the objects under judgement come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// An API server, which can be asked for more.
    Cluster,
    /// Reviews posted to a server that has no cluster.
    Standalone,
    /// Manifests, which no API server has filled in.
    Files,
}

#[derive(Clone, Copy, Debug)]
pub struct Assumptions {
    pub origin: Origin,
    /// For namespaces with no range of their own.
    pub uid_range: Option<IdRange>,
    /// Ask what OpenShift would say with no Tenure installed.
    pub is_stock: bool,
    /// The manifests are judged against what exists in a cluster.
    pub reads_cluster: bool,
    /// The `34` of Kubernetes 1.34, if the user or the cluster said.
    pub kubernetes_minor: Option<u32>,
}

impl From<Origin> for Assumptions {
    fn from(origin: Origin) -> Self {
        Self {
            origin,
            uid_range: None,
            is_stock: false,
            reads_cluster: false,
            kubernetes_minor: None,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Profile {
    is_openshift: bool,
    is_scoped: bool,
    assumptions: Assumptions,
}

/// Pod security.
impl Profile {
    /// Tenure itself defaults and refuses pods. On OpenShift that has been done before any webhook is called.
    pub fn admits_pods(&self) -> bool {
        !self.is_openshift
    }

    /// Tenure goes beyond OpenShift's plugin: the baseline rules, `sidecars`, Windows, user
    /// namespaces and restored pods. Otherwise it must give OpenShift's verdict exactly.
    pub fn extends_sccs(&self) -> bool {
        !self.is_openshift
    }

    /// A stored template loses its refused fields, as its pods can't be reached in time.
    pub fn strips_templates(&self) -> bool {
        self.is_openshift && self.has_webhook()
    }

    /// Whether Tenure gets to strip a template's pods, or a bare pod, before an SCC judges them.
    pub fn can_strip(&self, is_template: bool) -> bool {
        self.has_webhook() && (is_template || self.admits_pods())
    }

    /// For manifests, the verdict includes what the cluster itself refuses, whatever Tenure's mode:
    /// by Pod Security Admission, and by OpenShift's SCCs.
    pub fn predicts_built_in_admission(&self) -> bool {
        self.is_from_files()
    }

    /// OpenShift applies no SCC in its run-level namespaces.
    pub fn skips_run_levels(&self) -> bool {
        self.is_openshift
    }
}

/// Grants.
impl Profile {
    /// SCCs are objects in the cluster, and not only the config's.
    pub fn watches_sccs(&self) -> bool {
        self.is_openshift
    }

    /// Elsewhere, any tenant with a wildcard Role could grant themselves `privileged`.
    pub fn counts_role_bindings(&self) -> bool {
        self.is_openshift
    }

    /// On OpenShift only OpenShift's own grants count, but a scoped install can't read them all.
    pub fn counts_configured_grants(&self) -> bool {
        !self.is_openshift || self.is_scoped
    }

    /// OpenShift knows nothing of them, and a scoped install can't read them.
    pub fn counts_grant_objects(&self) -> bool {
        !self.is_openshift && !self.is_scoped
    }

    /// A scoped install can't read Grants or ClusterRoleBindings.
    pub fn grants_by_config_only(&self) -> bool {
        !self.is_openshift && self.is_scoped
    }
}

/// Namespaces.
impl Profile {
    /// The range's annotations are Tenure's to keep and to guard.
    pub fn guards_ranges(&self) -> bool {
        !self.is_openshift
    }

    pub fn assigns_ranges(&self) -> bool {
        !self.is_openshift && !self.is_scoped
    }

    /// OpenShift writes the range a moment after it creates the namespace.
    pub fn awaits_ranges(&self) -> bool {
        self.is_openshift && self.is_live()
    }

    /// For namespaces with no range of their own.
    pub fn assumed_range(&self) -> Option<IdRange> {
        self.assumptions.uid_range
    }

    /// A namespace with no range runs under one derived from its name. For manifests that would be a
    /// guess, except in a scoped install, which never assigns another.
    pub fn derives_ranges(&self) -> bool {
        !self.is_from_files() || (self.is_scoped && !self.is_openshift)
    }

    /// A namespace that the manifests add to a cluster gets the mode in `newNamespaces`.
    pub fn predicts_new_namespaces(&self) -> bool {
        self.assumptions.reads_cluster && self.has_webhook() && !self.is_scoped
    }

    pub fn mode_when_unlabelled(&self) -> Mode {
        if self.is_scoped || (self.is_from_files() && !self.assumptions.reads_cluster) {
            Mode::Enforce
        } else {
            Mode::Warn
        }
    }
}

/// The situation itself.
impl Profile {
    pub(super) fn new(platform: Platform, is_scoped: bool, assumptions: Assumptions) -> Self {
        Self {
            is_openshift: platform == Platform::OpenShift,
            is_scoped,
            assumptions,
        }
    }

    /// For messages.
    pub fn platform(&self) -> Platform {
        if self.is_openshift {
            Platform::OpenShift
        } else {
            Platform::Kubernetes
        }
    }

    /// The `34` of Kubernetes 1.34, if it is known.
    pub fn kubernetes_minor(&self) -> Option<u32> {
        self.assumptions.kubernetes_minor
    }

    /// It serves a list of namespaces, with rights in those alone.
    pub fn is_scoped(&self) -> bool {
        self.is_scoped
    }

    /// False for `--stock`, where there are no modes, labels, keys or exemptions.
    pub fn has_webhook(&self) -> bool {
        !self.assumptions.is_stock
    }

    /// An API server stands behind the facts, and can be asked for more.
    pub fn is_live(&self) -> bool {
        self.assumptions.origin == Origin::Cluster
    }

    /// Manifests have no requester, and no API server has filled them in.
    pub fn is_from_files(&self) -> bool {
        self.assumptions.origin == Origin::Files
    }
}
