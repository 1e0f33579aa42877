//! The users that a kubelet or a runtime refuses.

use super::pod::AdmittedContainer;
use super::process::uid_of;
use crate::model::image::Image;
use crate::model::{Class, Example, Finding, Input, Rule};
use crate::text::quote;

pub const USER: &Rule = &Rule {
    id: "start/user",
    class: Class::Start,
    what: "A container with no UID, whose image's user breaks `runAsNonRoot` or doesn't exist",
    why: "The kubelet refuses root, and any name, as it can't tell that a name isn't root. The \
          runtime refuses a name that `/etc/passwd` lacks.",
    fix: "Set `runAsUser` to the user's number, or write that number in the image's `USER`.",
    example: Example {
        input: Input::Image,
        config: &[
            "  grants:",
            "    - {namespace: app, podSelector: {matchLabels: {app: web}}, allow: {unset: [runAsUser]}}",
        ],
        diff: &[
            "  COPY --chmod=755 server /bin/server",
            "- USER app",
            "+ USER 1000",
            r#"  CMD ["/bin/server"]"#,
        ],
    },
    upstream: Some(
        "https://github.com/kubernetes/kubernetes/blob/master/pkg/kubelet/kuberuntime/security_context_others.go",
    ),
};

pub(super) fn check(container: AdmittedContainer, image: &Image) -> Option<Finding> {
    let forbids_root = container.inherited(|context| context.run_as_non_root) == Some(true);
    let user = image.config.user.split(':').next().unwrap_or_default();
    let uid = uid_of(user, Some(image));
    let set_uid = match uid {
        Some(uid @ 1..) => format!("set runAsUser: {uid}, or write USER {uid} in the image"),
        _ => "set runAsUser to a UID other than 0, or write one in the image's USER".to_owned(),
    };
    let (problem, help) = match container.uid() {
        Some(0) if forbids_root => (
            "it has both runAsUser: 0 and runAsNonRoot: true".to_owned(),
            "remove one of them".to_owned(),
        ),
        None if forbids_root && uid == Some(0) => (
            "it has runAsNonRoot: true and no UID, and its image runs as root".to_owned(),
            set_uid,
        ),
        None if forbids_root && user.parse::<i64>().is_err() => (
            format!(
                "it has runAsNonRoot: true and no UID, and its image's user is the name {}",
                quote(user)
            ),
            set_uid,
        ),
        None if uid.is_none() && image.users().is_some() => (
            format!("its image's user {} is not in /etc/passwd", quote(user)),
            set_uid,
        ),
        _ => return None,
    };
    Some(
        container
            .cannot_start(USER, "image", user, &problem)
            .help(help),
    )
}
