//! Kubernetes' Pod Security Standards, as Pod Security Admission enforces them.

use std::collections::BTreeSet;

use super::checks;
use super::scc::{FieldDefault, Outcome, Place, Quota, Subject};
use crate::model::{Class, Example, Finding, Input, Rule, Standard, names};
use crate::object::{Profile, annotation_pointer};
use crate::text::quote;

pub const ENFORCED_STANDARD: &Rule = &Rule {
    id: "pod-security/enforce",
    class: Class::PodSecurity,
    what: "A pod that breaks the Pod Security Standard that its namespace enforces",
    why: "Kubernetes refuses the pod itself, whatever SCC it is granted and whatever Tenure's mode. \
          Tenure's commands report this, and they judge the pod with the \
          defaults that it would be given.",
    fix: "Change the field, or have an administrator lower the namespace's \
          `pod-security.kubernetes.io/enforce`.",
    example: Example {
        input: Input::Command("check -"),
        config: &[],
        diff: &[
            "  apiVersion: v1",
            "  kind: Namespace",
            "  metadata:",
            "    name: app",
            "    labels: {tenure.dev/mode: warn, pod-security.kubernetes.io/enforce: baseline}",
            "  ---",
            "  apiVersion: v1",
            "  kind: Pod",
            "  metadata: {name: web, namespace: app}",
            "  spec:",
            "-   hostPID: true",
            "    containers: [{name: app, image: app}]",
        ],
    },
    upstream: Some("https://github.com/kubernetes/pod-security-admission/tree/master/policy"),
};

const RESTRICTED_VOLUMES: [&str; 9] = [
    "configMap",
    "csi",
    "downwardAPI",
    "emptyDir",
    "ephemeral",
    "image",
    "persistentVolumeClaim",
    "projected",
    "secret",
];

/// One finding for each field that the standard refuses.
pub(super) fn check(pod: &Subject, standard: Standard) -> Vec<Finding> {
    let mut checker = Checker {
        pod,
        standard,
        quota: Quota::default(),
        findings: Vec::new(),
    };
    checker.host_access();
    checker.volumes();
    checker.sysctls();
    checker.privileges();
    checker.se_linux();
    checker.profiles();
    if standard.is_restricted {
        checker.root();
        checker.required_fields();
    }
    checker.findings
}

/// The same for the pod once an SCC has stripped it and filled in its defaults.
pub(super) fn check_once_changed(
    pod: &Subject,
    standard: Standard,
    changes: &Outcome,
) -> Vec<Finding> {
    let removed = changes.removals.iter().map(|removal| removal.pointer(pod));
    let defaulted = changes.defaults.iter().map(|default| default.pointer(pod));
    let mut mended: BTreeSet<String> = removed.chain(defaulted).collect();
    let is_pods_profile =
        |default: &FieldDefault| default.place == Place::Pod && default.field == "seccompProfile";
    if changes.defaults.iter().any(is_pods_profile) {
        for &(place, _) in &pod.containers {
            if pod
                .context(place)
                .is_none_or(|own| own.seccomp_profile.is_none())
            {
                mended.insert(pod.pointer(place, "securityContext/seccompProfile"));
            }
        }
    }
    // A finding may be about a changed field, a part of one, or the capabilities that one is in.
    let is_mended = |path: &str| {
        let parent = path.rsplit_once('/').map_or("", |(parent, _)| parent);
        mended.contains(path)
            || mended.contains(parent)
            || ["/drop", "/drop/-"]
                .iter()
                .any(|end| mended.contains(&[path, end].concat()))
    };
    let mut findings = check(pod, standard);
    findings.retain(|finding| !is_mended(&finding.path));
    findings
}

struct Checker<'a> {
    pod: &'a Subject<'a>,
    standard: Standard,
    quota: Quota,
    findings: Vec<Finding>,
}

impl Checker<'_> {
    fn refuse(&mut self, place: Place, field: &str, does: &str) {
        let finding = self.quota.word(ENFORCED_STANDARD, || {
            let who = self.pod.describe(place);
            let level = self.standard.level();
            let message =
                format!("{who} {does}, but its namespace enforces Pod Security's {level} level");
            let help = format!(
                "change the pod, or have the namespace's {} lowered; no SCC grant lifts it",
                names::POD_SECURITY_LEVEL
            );
            Finding::error(ENFORCED_STANDARD, self.pod.pointer(place, field), message).help(help)
        });
        self.findings.extend(finding);
    }

    /// Whether the standard's version is 1.`minor` or later.
    fn since(&self, minor: u32) -> bool {
        self.standard.minor >= minor
    }

    fn is_eased_for_user_namespace(&self) -> bool {
        self.since(35) && self.pod.spec.host_users == Some(false)
    }

    /// Whether the parts of `restricted` that mean nothing on Windows apply.
    fn has_linux_restrictions(&self) -> bool {
        self.standard.is_restricted && !(self.since(25) && self.pod.spec.is_windows())
    }

    fn host_access(&mut self) {
        let pod = self.pod;
        for (field, value) in [
            ("hostNetwork", pod.spec.host_network),
            ("hostPID", pod.spec.host_pid),
            ("hostIPC", pod.spec.host_ipc),
        ] {
            if value == Some(true) {
                self.refuse(Place::Pod, field, &format!("sets {field}: true"));
            }
        }
        for &(place, container) in &pod.containers {
            for (index, field, number) in checks::host_ports(pod.spec, container) {
                self.refuse(
                    place,
                    &format!("ports/{index}/{field}"),
                    &format!("opens host port {number}"),
                );
            }
            if self.since(34) {
                for (handler, action, host) in checks::probe_hosts(container) {
                    let does = format!("sets host: {} in {handler}", quote(host));
                    self.refuse(place, &format!("{handler}/{action}/host"), &does);
                }
            }
        }
    }

    fn volumes(&mut self) {
        let pod = self.pod;
        for (index, volume) in pod.spec.volumes.iter().enumerate() {
            for (source, _) in checks::volume_sources(volume) {
                if source == "hostPath"
                    || (self.standard.is_restricted && !RESTRICTED_VOLUMES.contains(&source))
                {
                    let does = format!("mounts a volume of type {}", quote(source));
                    self.refuse(Place::Pod, &format!("volumes/{index}"), &does);
                }
            }
        }
    }

    fn sysctls(&mut self) {
        let Some(context) = self.pod.context(Place::Pod) else {
            return;
        };
        for (index, sysctl) in context.sysctls.iter().enumerate() {
            let is_safe = match sysctl.name.as_str() {
                "net.ipv4.ip_local_reserved_ports" => self.since(27),
                "net.ipv4.tcp_fin_timeout"
                | "net.ipv4.tcp_keepalive_intvl"
                | "net.ipv4.tcp_keepalive_probes"
                | "net.ipv4.tcp_keepalive_time" => self.since(29),
                "net.ipv4.tcp_rmem" | "net.ipv4.tcp_wmem" => self.since(32),
                "net.ipv4.tcp_notsent_lowat" | "net.ipv4.tcp_slow_start_after_idle" => {
                    self.since(37)
                }
                name => checks::SAFE_SYSCTLS.contains(&name),
            };
            if !is_safe {
                let does = format!("sets the sysctl {}", quote(&sysctl.name));
                self.refuse(
                    Place::Pod,
                    &format!("securityContext/sysctls/{index}/name"),
                    &does,
                );
            }
        }
    }

    fn privileges(&mut self) {
        let pod = self.pod;
        let may_unmask_proc = !self.standard.is_restricted && self.is_eased_for_user_namespace();
        let may_add: &[&str] = if self.has_linux_restrictions() && self.since(22) {
            &["NET_BIND_SERVICE"]
        } else {
            &names::BASELINE_CAPABILITIES
        };
        for (place, context) in pod.container_contexts() {
            if context.privileged == Some(true) {
                self.refuse(place, "securityContext/privileged", "sets privileged: true");
            }
            if !may_unmask_proc && !matches!(context.proc_mount.as_str(), "" | "Default") {
                let does = format!("sets procMount: {}", quote(&context.proc_mount));
                self.refuse(place, "securityContext/procMount", &does);
            }
            for name in context
                .capabilities
                .iter()
                .flat_map(|capabilities| capabilities.add.iter())
            {
                if !may_add.contains(&name.as_str()) {
                    let does = format!("adds the capability {}", quote(name));
                    self.refuse(place, "securityContext/capabilities/add", &does);
                }
            }
        }
        for (place, context) in pod.contexts() {
            if context.is_host_process() {
                self.refuse(
                    place,
                    "securityContext/windowsOptions/hostProcess",
                    "sets hostProcess: true",
                );
            }
        }
    }

    fn se_linux(&mut self) {
        let pod = self.pod;
        for (place, context) in pod.contexts() {
            let Some(options) = &context.se_linux_options else {
                continue;
            };
            let is_type_allowed = match options.r#type.as_str() {
                "" | "container_t" | "container_init_t" | "container_kvm_t" => true,
                "container_engine_t" => self.since(31),
                _ => false,
            };
            for (part, value, is_allowed) in [
                ("user", &options.user, options.user.is_empty()),
                ("role", &options.role, options.role.is_empty()),
                ("type", &options.r#type, is_type_allowed),
            ] {
                if !is_allowed {
                    let does = format!("has the SELinux {part} {}", quote(value));
                    self.refuse(
                        place,
                        &format!("securityContext/seLinuxOptions/{part}"),
                        &does,
                    );
                }
            }
        }
    }

    /// The AppArmor and seccomp profiles. Before 1.19, seccomp's were annotations.
    fn profiles(&mut self) {
        let pod = self.pod;
        for (place, context) in pod.contexts() {
            self.profile(place, "appArmorProfile", context.app_armor_profile.as_ref());
            if self.since(19) {
                self.profile(place, "seccompProfile", context.seccomp_profile.as_ref());
            }
        }
        for key in pod.meta.annotation_keys() {
            let value = pod.meta.annotation(key).unwrap_or_default();
            let is_refused = match value {
                "runtime/default" => false,
                _ if value.starts_with("localhost/") => false,
                _ if checks::is_app_armor_annotation(key) => !value.is_empty(),
                _ => {
                    !self.since(19)
                        && checks::is_seccomp_annotation(key)
                        && value != "docker/default"
                }
            };
            if is_refused {
                let does = format!("asks for the profile {} in an annotation", quote(value));
                self.refuse(Place::Pod, &annotation_pointer(key), &does);
            }
        }
    }

    fn profile(&mut self, place: Place, field: &str, profile: Option<&Profile>) {
        if let Some(profile) = profile
            && !matches!(profile.r#type.as_str(), "RuntimeDefault" | "Localhost")
        {
            let does = format!("has the {field} {}", quote(&profile.r#type));
            self.refuse(place, &format!("securityContext/{field}"), &does);
        }
    }

    fn root(&mut self) {
        if self.is_eased_for_user_namespace() {
            return;
        }
        let pod = self.pod;
        for (place, context) in pod.contexts() {
            if self.since(23) && context.run_as_user == Some(0) {
                self.refuse(place, "securityContext/runAsUser", "sets runAsUser: 0");
            }
            if context.run_as_non_root == Some(false) {
                self.refuse(
                    place,
                    "securityContext/runAsNonRoot",
                    "sets runAsNonRoot: false",
                );
            }
        }
    }

    /// What `restricted` wants written out for each container.
    fn required_fields(&mut self) {
        let pod = self.pod;
        let is_linux = self.has_linux_restrictions();
        for &(place, _) in &pod.containers {
            // An operator adds this container, with a security context that the manifest doesn't show.
            if pod.container(place).is_none() {
                continue;
            }
            let own = pod.context(place);
            let contexts = || own.into_iter().chain(pod.context(Place::Pod));
            let mut lacks = Vec::new();
            if !self.is_eased_for_user_namespace()
                && contexts().all(|context| context.run_as_non_root.is_none())
            {
                lacks.push(("runAsNonRoot", "true"));
            }
            if is_linux
                && self.since(8)
                && own.and_then(|context| context.allow_privilege_escalation) != Some(false)
            {
                lacks.push(("allowPrivilegeEscalation", "false"));
            }
            if is_linux
                && self.since(19)
                && contexts().all(|context| context.seccomp_profile.is_none())
            {
                lacks.push(("seccompProfile", "{type: RuntimeDefault}"));
            }
            let capabilities = own.and_then(|context| context.capabilities.as_ref());
            if is_linux
                && self.since(22)
                && !capabilities.is_some_and(|capabilities| capabilities.drop.has("ALL"))
            {
                lacks.push(("capabilities", "{drop: [ALL]}"));
            }
            for (field, value) in lacks {
                self.refuse(
                    place,
                    &format!("securityContext/{field}"),
                    &format!("doesn't set {field}: {value}"),
                );
            }
        }
    }
}
