//! Places that a container means to write to, and can't.

use super::command::Launch;
use super::files::{Lookup, describe, is_within, real_path};
use super::folders::{self, holds_no_files};
use super::pod::Word;
use super::process::{EXECUTE, Process, WRITE, accounts};
use super::scripts::Source;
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

/// A file or a folder that must be writable, and isn't.
struct Closed {
    /// The path at which a mount would mend it.
    path: String,
    problem: String,
    help: String,
}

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
    let folders = folders::for_data(launch, &own, sources);
    let of_image = folders
        .iter()
        .filter_map(|path| check_folder(launch, &own, path));
    let mut reported: Vec<Closed> = Vec::new();
    // A parent sorts before what it holds.
    for closed in check_postgres(launch)
        .into_iter()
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
    let warning = |Closed { problem, help, .. }| {
        let message = format!("{} will probably fail: {problem}", container.title());
        Finding::warning(UNWRITABLE, container.pointer("image"), message).help(help)
    };
    reported.into_iter().map(warning).collect()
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
    if files.has_mount_below(path) || (launch.is_read_only(path) && files.has_writable_mount()) {
        return None;
    }
    let mut closed = launch.check_access(own, &folder, new_folder)?;
    let sort = if launch.is_in_volume(path) {
        "volume"
    } else {
        "data folder"
    };
    closed.problem = format!(
        "{}, and the image's own user can write to that {sort}",
        closed.problem
    );
    let is_run_closed = match files.look_up("/run", launch.process) {
        Lookup::Found(run) => !launch.process.may(WRITE, run.entry),
        _ => false,
    };
    if own.uid == 0 && is_run_closed && sort != "volume" && is_within(path, "/var") {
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
    let path = launch.expand(&line.text)?;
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
        Lookup::Found(_) if action == ScriptAction::MakesFolder => None,
        Lookup::Found(file) if action == ScriptAction::Replaces => {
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
                || (image.config.volumes.iter())
                    .any(|volume| is_within(&real_path(image, volume), &first));
            let whole = real_path(image, &files.absolute(path));
            let new_folder = match action {
                ScriptAction::MakesFolder => Some(&*whole),
                _ if whole == first => None,
                _ => whole.rsplit_once('/').map(|(folder, _)| folder),
            };
            launch.check_access(own, &parent(&first).filter(|_| !is_made)?, new_folder)
        }
        Lookup::Mounted | Lookup::Blocked(_) => None,
    }
}

/// Only its owner may change a file's mode.
fn check_mode(launch: &Launch, path: &str) -> Option<Closed> {
    let process = launch.process;
    let owner = launch
        .owner_of(path)
        .filter(|owner| *owner != process.uid)?;
    (!process.can("FOWNER")).then(|| Closed {
        path: path.to_owned(),
        problem: format!("that belongs to UID {owner}, and not to {process}"),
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
        .is_some_and(|(.., is_top)| is_top)
    {
        help = format!("{}, and set PGDATA to {below}", mount_at(&path));
    }
    let folder = quote(&path);
    let problem =
        format!("PostgreSQL must own {folder}, which belongs to UID {owner} and not to {process}");
    Some(Closed {
        path,
        problem,
        help,
    })
}

impl Launch<'_> {
    /// Replaces the variable at the start of a path. `None` if its value isn't known.
    fn expand(&self, path: &str) -> Option<String> {
        let Some(reference) = path.strip_prefix('$') else {
            return Some(path.to_owned());
        };
        let (name, rest) = reference.split_at(reference.find('/').unwrap_or(reference.len()));
        // For a UID with no account, runc sets `/`, and CRI-O the working directory.
        let home = || match accounts(Some(self.image))
            .find(|own| i64::from(own.uid) == self.process.uid)
        {
            Some(account) => &*account.home,
            None if self.container.pod.is_on_openshift => self.files.working_dir,
            None => "/",
        };
        let value = match self.container.variable(name) {
            Some(value) => value.is_known.then_some(&*value.text)?,
            None if !self.container.spec.env_from.is_empty() => return None,
            None => (self.image.config.variable(name)).or_else(|| (name == "HOME").then(home))?,
        };
        let value = if rest.is_empty() {
            value
        } else {
            value.trim_end_matches('/')
        };
        Some([value, rest].concat()).filter(|path| path.starts_with('/'))
    }

    /// The top of a new volume is root's, whatever the pod's `fsGroup`.
    fn owner_of(&self, path: &str) -> Option<i64> {
        if let Some(volume) = self.volume_over_mount(path) {
            return Some(volume.entry.uid.into());
        }
        if let Some((_, volume, is_top)) = self.files.mount_over(path) {
            // A mount with no volume is one of a StatefulSet's claims.
            let is_new = volume
                .is_none_or(|volume| volume.empty_dir.is_some() || volume.ephemeral.is_some());
            return (is_top && is_new).then_some(0);
        }
        match self.files.look_up(path, self.process) {
            Lookup::Found(file) => Some(file.entry.uid.into()),
            _ => None,
        }
    }

    /// containerd leaves out one of the image's volumes only for a mount at that very path.
    fn volume_over_mount(&self, path: &str) -> Option<Located<'_>> {
        let (.., is_top) = self.files.mount_over(path)?;
        let folder = self.image.resolve(path).target.ok()?;
        let mut volumes = self.image.config.volumes.iter();
        let is_volume = volumes.any(|volume| real_path(self.image, volume) == folder.path);
        (is_volume && !is_top && !self.container.pod.is_on_openshift).then_some(folder)
    }

    fn is_in_volume(&self, path: &str) -> bool {
        let mut volumes = self.image.config.volumes.iter();
        volumes.any(|volume| is_within(path, &real_path(self.image, volume)))
    }

    /// containerd mounts a folder of its own over each of the image's volumes, and CRI-O doesn't.
    fn is_read_only(&self, path: &str) -> bool {
        self.container
            .spec
            .security_context
            .read_only_root_filesystem
            && (self.container.pod.is_on_openshift || !self.is_in_volume(path))
    }

    /// `None` if the container can write to the target, or if even the image's own user can't.
    /// `new_folder` is what it means to make there.
    fn check_access(
        &self,
        own: &Process,
        target: &Located,
        new_folder: Option<&str>,
    ) -> Option<Closed> {
        let process = self.process;
        let wanted = if target.entry.is_directory() {
            WRITE | EXECUTE
        } else {
            WRITE
        };
        // The new folder may be in `$HOME`, which for the image's own user is elsewhere.
        if !own.may(wanted, target.entry) && new_folder.is_none() {
            return None;
        }
        let path = new_folder.unwrap_or(&target.path).to_owned();
        let mount = if new_folder.is_some() || holds_no_files(target.entry) {
            mount_at(&path)
        } else if target.entry.is_directory() {
            mount_at(&path) + ", with a copy of any files that it needs there"
        } else {
            format!("mount a writable copy of {}", quote(&path))
        };
        if self.is_read_only(&target.path) {
            let problem = format!(
                "{} is on its read-only root filesystem",
                quote(&target.path)
            );
            return Some(Closed {
                path,
                problem,
                help: mount,
            });
        }
        let word = shell_word(&path);
        let rebuild = match self.files.look_up(&target.path, process) {
            Lookup::Blocked(above) => {
                let help = format!("in the image, run: chmod a+x {}", shell_word(&above.path));
                let problem = format!("{process} may not enter {}", describe(&above));
                return Some(Closed {
                    path,
                    problem,
                    help,
                });
            }
            _ if process.may(wanted, target.entry) => return None,
            _ if new_folder.is_some() => format!("install -d -g 0 -m 775 {word}"),
            _ if is_system_folder(&path) => format!("chgrp 0 {word} && chmod g=u {word}"),
            _ => format!("chgrp -R 0 {word} && chmod -R g=u {word}"),
        };
        let mut in_group = process.clone();
        in_group.groups.push(0);
        let rebuild = match (
            process.groups.contains(&0),
            in_group.may(wanted, target.entry),
        ) {
            (true, _) => format!("in the image, run: {rebuild}"),
            (false, true) => "add 0 to the pod's supplementalGroups".to_owned(),
            (false, false) => {
                format!("add 0 to the pod's supplementalGroups, and in the image, run: {rebuild}")
            }
        };
        Some(Closed {
            problem: format!("{process} may not write to {}", describe(target)),
            help: match &*path {
                "/" => "write to a folder that is meant for it, such as /tmp".to_owned(),
                _ => format!("{mount}; or {rebuild}"),
            },
            path,
        })
    }
}

fn mount_at(path: &str) -> String {
    format!("mount an emptyDir or a claim at {}", quote(path))
}

/// No advice should open all that one of these holds.
fn is_system_folder(path: &str) -> bool {
    "/bin /etc /opt /usr /usr/bin /usr/local /usr/local/bin /var /var/lib"
        .split(' ')
        .any(|own| own == path)
}
