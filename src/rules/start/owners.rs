//! Commands and entry scripts that change owners or switch user.

use super::folders::RootServer;
use super::launch::Launch;
use super::pod::AdmittedContainer;
use super::process::{Bounding, Process, gid_of, uid_of};
use super::scripts::Source;
use super::words::unwrapped;
use crate::model::image::{Image, OWNER_COMMANDS, ScriptAction, ScriptLine};
use crate::model::{Class, Example, Finding, Input, Rule};
use crate::text::{list, quote};

const REMOVE_CHOWN: &str = "remove it, as the pod's fsGroup makes most volumes writable";

pub const CHOWN: &Rule = &Rule {
    id: "start/chown",
    class: Class::Start,
    what: "An init container or an entry script that changes owners, and can't (warning)",
    why: "That takes root with the capability `CHOWN`. In a script that asks `id -u`, a branch is \
          taken to be for root alone. A script that goes on after a failure is passed over.",
    fix: "Remove it: the pod's `fsGroup` makes most volumes writable. In a script, do it only if \
          `id -u` is 0.",
    example: Example {
        input: Input::Command("check -"),
        config: &[],
        diff: &[
            "  apiVersion: v1",
            "  kind: Pod",
            "  metadata: {name: web}",
            "  spec:",
            "-   initContainers: [{name: own, image: busybox, command: [chown, '999', /data]}]",
            "    containers: [{name: app, image: app}]",
        ],
    },
    upstream: None,
};

pub const SWITCH_USER: &Rule = &Rule {
    id: "start/switch-user",
    class: Class::Start,
    what: "A command or an entry script that switches user, and can't (warning)",
    why: "`gosu`, `su` and their like take root with `SETUID` and `SETGID`, and `sudo` takes \
          privilege escalation. In a script that asks `id -u`, a branch is taken to be for root alone.",
    fix: "Switch only if `id -u` is 0, or keep the image's user.",
    example: Example {
        input: Input::Image,
        config: &[],
        diff: &[
            "  COPY --chmod=755 sh /bin/sh",
            "  COPY --chmod=755 <<END /start",
            "  #!/bin/sh",
            r#"+ [ "$(id -u)" = 0 ] || exec server"#,
            "  exec gosu app server",
            "  END",
            r#"  CMD ["/start"]"#,
        ],
    },
    upstream: None,
};

/// False only if an object has no command that [`check_init`] could warn of.
pub(super) fn may_be_in_init(json: &str) -> bool {
    json.contains("initContainers") && OWNER_COMMANDS.iter().any(|name| json.contains(name))
}

/// What the manifest alone shows.
pub(super) fn check_init(container: AdmittedContainer) -> Option<Finding> {
    if !container.is_init() {
        return None;
    }
    // With no command, the arguments are for an entry point that is unknown. Most images for this job have none.
    let source = Source::inline(unwrapped(&container.words(None)))?.given(container, None);
    if let Some(process) = Process::of(container, None) {
        return check_owners(container, &source, &process, None);
    }
    // The image decides on the user, who may be root or the new owner.
    let mut lines = source.lines(false);
    let line = lines.find(|line| line.action == ScriptAction::ChangesOwner)?;
    let may_be_root = container.inherited(|context| context.run_as_non_root) != Some(true);
    let is_hopeless = may_be_root && !Bounding::of(container).has("CHOWN");
    let reason = "the container lacks CHOWN";
    is_hopeless.then(|| warning(CHOWN, container, &source, line, reason).help(REMOVE_CHOWN))
}

pub(super) fn check(launch: &Launch, sources: &[Source]) -> Vec<Finding> {
    let Launch {
        container,
        image,
        process,
        ..
    } = *launch;
    let owners =
        (sources.iter()).find_map(|source| check_owners(container, source, process, Some(image)));
    let users = sources
        .iter()
        .find_map(|source| check_switch(launch, source))
        .or_else(|| check_root_server(launch, sources));
    owners.into_iter().chain(users).collect()
}

fn check_root_server(launch: &Launch, sources: &[Source]) -> Option<Finding> {
    let missing = launch.process.bounding.lacks_for_handover();
    if launch.process.uid != 0 || missing.is_empty() {
        return None;
    }
    let user = &RootServer::of(launch, sources)?.user.name;
    let (container, names) = (launch.container, list(&missing));
    let problem = format!(
        "as root, the server hands over to the image's user {}, but the container lacks {names}",
        quote(user)
    );
    let finding = container.will_fail(SWITCH_USER, container.command_field(), user, &problem);
    Some(finding.help(format!(
        "add {names} to capabilities.add, which takes a Grant"
    )))
}

/// The user and the group that a line names, as in `chown -R app:app`. Either may be empty.
fn named(line: &ScriptLine) -> (&str, &str) {
    if line.program == "chgrp" {
        return ("", &line.operand);
    }
    line.operand.split_once(':').unwrap_or((&line.operand, ""))
}

/// The UIDs that scripts which start as root hand over to.
pub(super) fn later_users(sources: &[Source], image: &Image) -> Vec<i64> {
    let lines = sources.iter().flat_map(|source| &source.script.lines);
    let switches = lines.filter(|line| line.action == ScriptAction::SwitchesUser);
    let uids = switches.filter_map(|line| uid_of(named(line).0, Some(image)));
    uids.filter(|uid| *uid != 0).collect()
}

fn check_owners(
    container: AdmittedContainer,
    source: &Source,
    process: &Process,
    image: Option<&Image>,
) -> Option<Finding> {
    if process.can("CHOWN") {
        return None;
    }
    // An init container is there for that change, so it matters even if the script goes on.
    let is_its_job = container.is_init() && source.path.is_none();
    // No image has a name for a UID that the namespace assigns.
    let is_assigned =
        container.uid() != container.written_uid() && process.uid > i64::from(u16::MAX);
    let fails = |line: &&ScriptLine| {
        let (user, group) = named(line);
        let is_other_user = uid_of(user, image).map_or(is_assigned, |uid| uid != process.uid);
        let is_other_group = gid_of(group, image).is_some_and(|gid| !process.groups.contains(&gid));
        // Without the image, a written UID's primary group is unknown.
        let is_foreign = (!user.is_empty() && is_other_user)
            || (is_other_group && (is_assigned || image.is_some()));
        line.action == ScriptAction::ChangesOwner && (line.is_vital || is_its_job) && is_foreign
    };
    let line = source.lines(process.uid == 0).find(fails)?;
    let (reason, help) = if process.uid == 0 {
        let help = "add CHOWN to capabilities.add, which takes a Grant";
        ("the container lacks CHOWN".to_owned(), help)
    } else {
        let help = match source.path {
            Some(_) => "in the script, change owners only if `id -u` is 0",
            None => REMOVE_CHOWN,
        };
        (format!("the container runs as {process}"), help)
    };
    Some(warning(CHOWN, container, source, line, &reason).help(help))
}

fn check_switch(launch: &Launch, source: &Source) -> Option<Finding> {
    let Launch {
        container, process, ..
    } = *launch;
    let has_capabilities = process.bounding.has("SETUID") && process.bounding.has("SETGID");
    let may_escalate = container.spec.security_context.allow_privilege_escalation != Some(false);
    let is_built_for_root = Process::of_image(launch.image).is_none_or(|own| own.uid == 0);
    let fails = |line: &&ScriptLine| {
        // These are setuid programs.
        if matches!(&*line.program, "sudo" | "s6-overlay-suexec") {
            return line.is_vital && !(has_capabilities && (may_escalate || process.uid == 0));
        }
        // An image that starts as another user would fail there too, so it must skip the line somehow.
        let is_reached = is_built_for_root || process.uid == 0 || source.path.is_none();
        is_reached && !(has_capabilities && process.uid == 0)
    };
    let lines = source.lines(process.uid == 0);
    let line = lines
        .filter(|line| line.action == ScriptAction::SwitchesUser)
        .find(fails)?;
    let (reason, help) = match process.uid {
        0 => (
            "the container lacks SETUID or SETGID".to_owned(),
            "add SETUID and SETGID to capabilities.add, which takes a Grant",
        ),
        _ => (
            format!("the container runs as {process}, and can't become another user"),
            "in the script, switch user only if `id -u` is 0",
        ),
    };
    Some(warning(SWITCH_USER, container, source, line, &reason).help(help))
}

fn warning(
    rule: &'static Rule,
    container: AdmittedContainer,
    source: &Source,
    line: &ScriptLine,
    reason: &str,
) -> Finding {
    let (place, program) = (source.place(line), &line.program);
    let problem = match &*line.operand {
        "" => format!("{place} runs {program}, but {reason}"),
        account => format!(
            "{place} runs {program} for {}, but {reason}",
            quote(account)
        ),
    };
    let call = format!("{program} {}", line.operand);
    container.will_fail(rule, container.command_field(), call.trim_end(), &problem)
}
