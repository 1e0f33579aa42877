//! Places that a container means to write to, and can't.

use super::access::{Closed, WRITE_ELSEWHERE, is_system_folder, mount_at};
use super::files::{Lookup, describe, is_within, real_path};
use super::folders::{self, RootServer};
use super::launch::Launch;
use super::process::{EXECUTE, Process, WRITE};
use super::scripts::Source;
use super::words::Word;
use crate::model::image::{Entry, Located, ScriptAction, ScriptLine, Unresolved};
use crate::model::{Class, Example, Finding, Input, Rule};
use crate::text::{quote, shell_word};

const MAX_FINDINGS_PER_CONTAINER: usize = 5;

pub const UNWRITABLE: &Rule = &Rule {
    id: "start/unwritable",
    class: Class::Start,
    what: "A volume or data folder that the pod can't write, and that no mount covers (warning)",
    why: "The image's own user can write there, so the program probably does. The same goes for a \
          path that the command or the entry script is sure to write.",
    fix: "Mount an `emptyDir` or a claim there, give the folder to group 0 with `chgrp -R 0` and \
          `chmod -R g=u`, or keep the image's user.",
    example: Example {
        input: Input::Image,
        config: &[],
        diff: &[
            "  COPY --chmod=755 server /bin/server",
            "- RUN install -d -o 999 -g 999 -m 755 /data",
            "+ RUN install -d -o 999 -g 0 -m 775 /data",
            "  VOLUME /data",
            "  USER 999",
            r#"  CMD ["/bin/server"]"#,
        ],
    },
    upstream: None,
};

pub(super) fn check(launch: &Launch, sources: &[Source]) -> Vec<Finding> {
    let Some(own) = Process::of_image(launch.image) else {
        return Vec::new();
    };
    let is_root = launch.process.uid == 0;
    let root = Process::with_uid(0, None);
    // What follows a switch is done by another user.
    let of_scripts = sources.iter().flat_map(|source| {
        let lines =
            (source.lines(is_root)).take_while(|line| line.action != ScriptAction::SwitchesUser);
        // What an image's script writes, its own user can. If not, the script has been misread.
        let author = if source.path.is_some() { &own } else { &root };
        lines.filter_map(|line| check_line(launch, author, source, line))
    });
    let server = RootServer::of(launch, sources);
    let working = server.map_or_else(Vec::new, |server| server.needed_folders(launch));
    let of_server = (working.iter()).filter_map(|path| check_working_folder(launch, &own, path));
    let folders = folders::for_data(launch, &own, sources);
    let of_image = folders
        .iter()
        .filter_map(|path| check_folder(launch, &own, path));
    let mut reported: Vec<Closed> = Vec::new();
    for closed in check_postgres(launch)
        .into_iter()
        .chain(of_server)
        .chain(of_image)
        .chain(of_scripts)
    {
        let covers = |other: &Closed| other.path != "/" && is_within(&closed.path, &other.path);
        if !reported.iter().any(covers) {
            reported.push(closed);
        }
        if reported.len() == MAX_FINDINGS_PER_CONTAINER {
            break;
        }
    }
    let container = launch.container;
    let warning = |Closed {
                       path,
                       problem,
                       help,
                   }| {
        container
            .will_fail(UNWRITABLE, "image", &path, &problem)
            .help(help)
    };
    reported.into_iter().map(warning).collect()
}

/// No mount elsewhere, and no setting about data, spares a server these.
fn check_working_folder(launch: &Launch, own: &Process, path: &str) -> Option<Closed> {
    let Lookup::Found(folder) = launch.files.look_up(path, own) else {
        return None;
    };
    let is_run = path.ends_with("/run");
    let is_moved = is_within(path, "/var/lib") && launch.is_told_to_use_mount();
    if is_moved || (!is_run && launch.files.has_mount_below(path)) {
        return None;
    }
    let mut closed = launch.check_access(own, &folder, None)?;
    closed.problem += if is_run {
        ", and a server that starts as root keeps its PID file there"
    } else {
        ", and the server keeps its working files there"
    };
    if launch.has_own_config() {
        closed.problem += " unless the pod's config says otherwise";
    }
    Some(closed)
}

/// A volume may be there to be read, but not one that a setting names as the place for data.
fn check_read_only_mount(launch: &Launch, path: &str) -> Option<Closed> {
    let mount = launch.files.mount_over(path)?.mount;
    if !mount.read_only {
        return None;
    }
    let mut named = folders::named_as_data(launch).into_iter();
    let is_for_data = named.any(|own| real_path(launch.image, own) == path);
    is_for_data.then(|| Closed {
        path: path.to_owned(),
        problem: format!("its data folder {} is mounted read-only", quote(path)),
        help: format!("remove readOnly from the mount of {}", quote(&mount.name)),
    })
}

fn check_folder(launch: &Launch, own: &Process, path: &str) -> Option<Closed> {
    let Launch {
        container, files, ..
    } = *launch;
    if let Some(volume) = launch.volume_over_mount(path) {
        let wanted = WRITE | EXECUTE;
        let is_closed = own.may(wanted, volume.entry) && !launch.process.may(wanted, volume.entry);
        return is_closed.then(|| Closed {
            problem: format!(
                "{} may not write to {}, a volume of the image that containerd lays over the pod's mount",
                launch.process,
                describe(&volume)
            ),
            help: mount_at(path),
            path: volume.path,
        });
    }
    // A runtime makes a volume's folder if the image lacks it. CRI-O gives it to the container's user.
    let made = Entry::directory();
    let (folder, new_folder) = match files.look_up(path, own) {
        Lookup::Found(folder) => (folder, None),
        Lookup::Mounted => return check_read_only_mount(launch, path),
        Lookup::Missing if !container.pod.is_on_openshift && own.may(WRITE, &made) => (
            Located {
                path: path.to_owned(),
                entry: &made,
            },
            Some(path),
        ),
        _ => return None,
    };
    // With a read-only root, whoever mounts something to write to has seen to what the program needs.
    if files.has_mount_below(path) || (launch.is_read_only(path) && files.has_writable_mount) {
        return None;
    }
    let mut closed = launch.check_access(own, &folder, new_folder)?;
    let is_volume = files.is_in_volume(path);
    let sort = if is_volume { "volume" } else { "data folder" };
    closed.problem = format!(
        "{}, and the image's own user can write to that {sort}",
        closed.problem
    );
    let is_run_closed = match files.look_up("/run", launch.process) {
        Lookup::Found(run) => !launch.process.may(WRITE, run.entry),
        _ => false,
    };
    if own.uid == 0 && is_run_closed && !is_volume && is_within(path, "/var") {
        closed.help += "; do the same for /run if the server keeps its PID file there";
    }
    Some(closed)
}

fn check_line(
    launch: &Launch,
    own: &Process,
    source: &Source,
    line: &ScriptLine,
) -> Option<Closed> {
    let path = launch.expand(&line.operand)?;
    let (verb, closed) = match line.action {
        ScriptAction::ChangesOwner | ScriptAction::SwitchesUser => return None,
        ScriptAction::ChangesMode => ("changes the mode of", check_mode(launch, &path)),
        ScriptAction::MakesFolder => ("makes", check_write(launch, own, &path, line.action)),
        _ => ("writes", check_write(launch, own, &path, line.action)),
    };
    let mut closed = closed?;
    closed.problem = format!(
        "{} {verb} {}, but {}",
        source.place(line),
        quote(&path),
        closed.problem
    );
    Some(closed)
}

fn check_write(launch: &Launch, own: &Process, path: &str, action: ScriptAction) -> Option<Closed> {
    let Launch { files, image, .. } = *launch;
    let parent = |path: &str| match path.rsplit_once('/') {
        Some((parent, _)) => image.resolve(&format!("{parent}/")).target.ok(),
        None => None,
    };
    match files.look_up(path, own) {
        // In a mount, the folder may be there already.
        Lookup::Found(_) | Lookup::Mounted if action == ScriptAction::MakesFolder => None,
        Lookup::Found(file) if action == ScriptAction::Replaces && file.entry.is_file() => {
            launch.check_access(own, &parent(&file.path)?, None)
        }
        Lookup::Found(file) => launch.check_access(own, &file, None),
        Lookup::Missing => {
            let Err(Unresolved::Missing(first)) = image.resolve(&files.absolute(path)).target
            else {
                return None;
            };
            // The runtime makes these.
            let is_made = files.has_mount_below(&first)
                || is_within(files.working_dir, &first)
                || files.has_volume_below(&first);
            let whole = real_path(image, &files.absolute(path));
            let new_folder = match action {
                ScriptAction::MakesFolder => Some(&*whole),
                _ if whole == first => None,
                _ => whole.rsplit_once('/').map(|(folder, _)| folder),
            };
            let folder = parent(&first).filter(|_| !is_made)?;
            let mut closed = launch.check_access(own, &folder, new_folder)?;
            // One new file is no reason to cover or to open a folder such as `/etc`.
            if new_folder.is_none() && is_system_folder(&folder.path) && folder.path != "/run" {
                closed.help = WRITE_ELSEWHERE.into();
                if launch.process.groups.contains(&0) && !launch.is_read_only(&whole) {
                    let file = shell_word(&whole);
                    closed.help += "; or in the image, run: install -g 0 -m 664 /dev/null ";
                    closed.help += &file;
                }
                closed.path = whole;
            }
            Some(closed)
        }
        Lookup::Mounted => check_mounted_file(launch, path),
        Lookup::Blocked(_) => None,
    }
}

/// The kubelet mounts a ConfigMap or a Secret read-only, whatever the pod says.
fn check_mounted_file(launch: &Launch, path: &str) -> Option<Closed> {
    let mounted = launch.files.mount_over(path)?;
    let real = real_path(launch.image, &launch.files.absolute(path));
    // These are mounted over it in turn.
    let is_covered = launch.files.is_in_volume(&real) || launch.files.is_from_runtime(&real);
    if mounted.is_writable() || is_covered {
        return None;
    }
    let name = quote(&mounted.mount.name);
    Some(Closed {
        path: path.to_owned(),
        problem: format!("the mount of {name} is read-only"),
        help: if mounted.is_projected() {
            WRITE_ELSEWHERE.to_owned()
        } else {
            format!("remove readOnly from the mount of {name}")
        },
    })
}

/// Only its owner may change a file's mode.
fn check_mode(launch: &Launch, path: &str) -> Option<Closed> {
    let process = launch.process;
    let owner = launch
        .owner_of(path)
        .filter(|owner| *owner != process.uid)?;
    (!process.can("FOWNER")).then(|| Closed {
        path: path.to_owned(),
        problem: format!("that {}", launch.describe_owner(path, owner)),
        help: "remove the chmod, or add `|| true` to it".to_owned(),
    })
}

/// PostgreSQL insists on owning its data folder, so it isn't enough that the pod can write there.
fn check_postgres(launch: &Launch) -> Option<Closed> {
    let process = launch.process;
    // A backup tool or an exporter may be given the variable too.
    let is_postgres = launch.image.config.variable("PGDATA").is_some()
        || launch.image.get("/usr/lib/postgresql").is_some()
        || launch.program(&Word::known("postgres")).is_some();
    let path = launch
        .expand("$PGDATA")
        .filter(|_| is_postgres && launch.runs_own_program())?;
    let owner = launch.owner_of(&path)?;
    // Root changes the owner first.
    if process.uid == 0 || process.uid == owner {
        return None;
    }
    let below = quote(&format!("{}/pgdata", path.trim_end_matches('/')));
    let mut help = format!("set PGDATA to {below}, and move any data that it has there");
    if !launch
        .files
        .mount_over(&path)
        .is_some_and(|mounted| mounted.is_top)
    {
        help = format!("{}, and set PGDATA to {below}", mount_at(&path));
    }
    let folder = quote(&path);
    let whose = launch.describe_owner(&path, owner);
    let problem = format!("PostgreSQL must own {folder}, which {whose}");
    Some(Closed {
        path,
        problem,
        help,
    })
}
