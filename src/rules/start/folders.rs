//! The folders that an image means to keep data in, as far as its config and its owners show.

use std::collections::BTreeSet;

use super::files::{is_within, real_path, upwards};
use super::launch::{Launch, Scope};
use super::owners::later_users;
use super::process::{Process, accounts};
use super::scripts::Source;
use crate::model::image::{Account, Entry, Image};

/// How far below `/` a data folder is looked for.
const MAX_DEPTH: usize = 5;
/// Where a server keeps a folder of its own name. Its config may well move the first two.
const STORES: [&str; 2] = ["/var/lib", "/var/log"];
const SCRATCH: [&str; 2] = ["/var/cache", "/run"];
/// What a data folder is called, or a part of the name of the variable or the option that points to one.
const DATA_NAMES: &str =
    "cache data db log logs run sessions spool state storage temp tmp uploads work";
/// Parts of the name of a folder that is there to be filled from outside, and read.
const INPUT_NAMES: &str = "cert conf extension init module plugin provisioning secret ssl tls";
/// MongoDB's image declares this volume, and only a sharded cluster's config servers use it.
const IDLE_VOLUME: &str = "/data/configdb";

/// A server such as nginx, which starts as root, makes its working folders and its PID file, and
/// then hands over to a user of its own name with no help from a script.
pub(super) struct RootServer<'a> {
    pub user: &'a Account,
    pub folders: Vec<String>,
}

impl<'a> RootServer<'a> {
    pub fn of(launch: &Launch<'a>, sources: &[Source]) -> Option<Self> {
        let image = launch.image;
        let own = Process::of_image(image).filter(|own| own.uid == 0)?;
        let programs = launch.own_programs();
        let user = accounts(Some(image)).find(|user| {
            user.uid != 0 && programs.iter().any(|own| is_named_after(&user.name, own))
        })?;
        let mut folders = named_after_program(launch, ["/var/lib", "/var/cache"].into_iter());
        folders.retain(|path| image.get(path).is_some_and(|folder| folder.uid == 0));
        if folders.is_empty()
            || has_store(image, &declared(launch, &own))
            || sources.iter().any(Source::switches_user)
            || !launch.runs_own_program()
        {
            return None;
        }
        let moves_pid_file = launch.words.iter().any(|word| word.text.contains("pid"));
        if image.get("/run").is_some() && !moves_pid_file {
            folders.push(real_path(image, "/run"));
        }
        Some(Self { user, folders })
    }

    /// Its own config may move them. A pod that has one, and mounts somewhere to write, has seen to that.
    pub fn needed_folders(self, launch: &Launch) -> Vec<String> {
        let is_excused = launch.has_own_config()
            && (launch.scope == Scope::ForGrant || launch.files.has_writable_mount);
        if is_excused { Vec::new() } else { self.folders }
    }
}

fn has_store(image: &Image, declared: &BTreeSet<String>) -> bool {
    (declared.iter()).any(|path| image.get(path).is_none_or(holds_no_files))
}

/// Paths without symlinks. None are given if the pod doesn't run the image's program.
pub(super) fn for_data(launch: &Launch, own: &Process, sources: &[Source]) -> BTreeSet<String> {
    let image = launch.image;
    let mut folders = declared(launch, own);
    let declares_store = has_store(image, &folders);
    let mut guessed = Vec::new();
    if own.uid != 0 {
        guessed = given_to(launch, &[own.uid]);
    } else if !declares_store {
        let mut users = later_users(sources, image);
        users.extend(launch.container.written_uid().filter(|uid| *uid != 0));
        guessed = given_to(launch, &users);
    }
    if launch.has_own_config() {
        // Only a config file has a server use these.
        guessed.retain(|path| !is_home(image, path) && !is_within(path, "/var/log"));
    } else if declares_store {
        // Beside a store, the rest are a package's leftovers, except for a socket's folder.
        guessed.extend(named_after_program(launch, ["/run"].into_iter()));
    } else {
        guessed.extend(named_after_program(
            launch,
            STORES.into_iter().chain(SCRATCH),
        ));
    }
    // An image for any UID opens its caches to group 0 whether or not it uses them.
    let is_read_only = launch
        .container
        .spec
        .security_context
        .read_only_root_filesystem;
    let is_open = |folder: &Entry| folder.gid == 0 && folder.mode & 0o020 != 0;
    guessed.retain(|path| {
        is_read_only || !is_within(path, "/var/cache") || !image.get(path).is_some_and(is_open)
    });
    folders.extend(guessed);
    for old in moved(launch) {
        for folder in upwards(&old) {
            folders.remove(folder);
        }
    }
    if !launch.runs_own_program()
        || launch.is_told_to_use_mount()
        || launch.is_told_to_keep_nothing()
        || keeps_data_elsewhere(launch, &folders)
    {
        // Only those are left that the pod's command names.
        let spec = launch.container.spec;
        let words = spec.command.iter().chain(&spec.args);
        let paths = words.filter_map(|word| word.rsplit('=').next());
        let named = paths
            .flat_map(upwards)
            .filter(|path| folders.contains(*path));
        return named.map(str::to_owned).collect();
    }
    folders
}

/// A pod that brings a config file, and mounts a claim where the image has no folder for data, is
/// taken to point the one at the other. Vault's chart does so.
fn keeps_data_elsewhere(launch: &Launch, folders: &BTreeSet<String>) -> bool {
    let files = launch.files;
    let is_used =
        |folder: &String| files.mount_over(folder).is_some() || files.has_mount_below(folder);
    files.has_writable_claim() && launch.names_mounted_config() && !folders.iter().any(is_used)
}

/// Its volumes, and the empty folders that a variable or an option calls data.
fn declared(launch: &Launch, own: &Process) -> BTreeSet<String> {
    let image = launch.image;
    // Root can write anywhere, so that shows nothing of a volume for config files.
    let is_for_input = |path: &str| {
        let is_roots = own.uid == 0 && image.get(path).is_none_or(|folder| folder.uid == 0);
        path == IDLE_VOLUME
            || path.rsplit('.').next() == Some("d")
            || (is_roots && path != "/config" && is_input(path))
    };
    let volumes = image.config.volumes.iter().map(String::as_str);
    let usual = ["/data"].into_iter().filter(|path| {
        image.get(path).is_some_and(holds_no_files) && !launch.files.has_volume_below(path)
    });
    let all = volumes
        .filter(|path| !is_for_input(path))
        .chain(named_as_data(launch))
        .chain(usual);
    let mut folders: BTreeSet<String> = all.map(|path| real_path(image, path)).collect();
    let working_dir = real_path(image, launch.files.working_dir);
    for (name, entry) in image
        .get(&working_dir)
        .into_iter()
        .flat_map(Entry::children)
    {
        if working_dir != "/" && is_data_name(name) && holds_no_files(entry) {
            folders.insert(format!("{working_dir}/{name}"));
        }
    }
    folders
}

/// The empty folders that a variable of the image's, or an option, calls data.
pub(super) fn named_as_data<'a>(launch: &Launch<'a>) -> Vec<&'a str> {
    let image = launch.image;
    let variables = image
        .config
        .env
        .iter()
        .filter_map(|pair| pair.split_once('='));
    let words = launch.words.iter().map(|word| &*word.text);
    let joined = words.clone().filter_map(|word| word.split_once('='));
    let apart = words
        .clone()
        .zip(words.skip(1))
        .filter(|(option, _)| option.starts_with("--"));
    let settings = variables.chain(joined).chain(apart);
    let named = settings.filter(|(name, path)| {
        names_data(name) && path.starts_with('/') && image.get(path).is_some_and(holds_no_files)
    });
    named.map(|(_, path)| path).collect()
}

/// The folders that the image gives to one of these users, for no other reason that can be seen.
fn given_to(launch: &Launch, users: &[i64]) -> Vec<String> {
    let image = launch.image;
    let is_theirs = |entry: &Entry| users.contains(&entry.uid.into());
    let mut folders = Vec::new();
    let mut pending = vec![(String::new(), &image.root, 1)];
    while let Some((parent, folder, depth)) = pending.pop().filter(|_| !users.is_empty()) {
        for (name, entry) in folder.children() {
            if !entry.is_directory() || name.starts_with('.') || name == "node_modules" {
                continue;
            }
            let path = format!("{parent}/{name}");
            let is_for_services = STORES.iter().chain(&SCRATCH).any(|own| *own == parent);
            let is_meant_for_data = match (is_theirs(entry), is_theirs(folder)) {
                (false, _) => false,
                // `COPY --chown` gives away whole trees, so there the owner says little.
                (true, true) => is_data_name(name) && holds_no_files(entry),
                (true, false) if is_data_name(name) => true,
                (true, false) if is_home(image, &path) => is_for_services && holds_no_files(entry),
                (true, false) => is_for_services || (holds_no_files(entry) && !is_input(&path)),
            };
            if is_meant_for_data {
                folders.push(path);
            } else if depth < MAX_DEPTH {
                pending.push((path, entry, depth + 1));
            }
        }
    }
    folders
}

fn named_after_program<'a>(launch: &Launch, parents: impl Iterator<Item = &'a str>) -> Vec<String> {
    let programs = launch.own_programs();
    let mut folders = Vec::new();
    for parent in parents {
        for (name, entry) in launch
            .image
            .get(parent)
            .into_iter()
            .flat_map(Entry::children)
        {
            if programs.iter().any(|program| is_named_after(name, program)) && holds_no_files(entry)
            {
                folders.push(real_path(launch.image, &format!("{parent}/{name}")));
            }
        }
    }
    folders
}

/// The image's paths whose variables the pod points elsewhere.
fn moved(launch: &Launch) -> Vec<String> {
    let variables = launch
        .image
        .config
        .env
        .iter()
        .filter_map(|pair| pair.split_once('='));
    let changed = variables.filter(|(name, path)| {
        let value = launch.container.variable(name).filter(|_| *name != "PATH");
        value.is_some_and(|value| !value.is_known || !is_within(&value.text, path))
    });
    changed
        .map(|(_, path)| real_path(launch.image, path))
        .collect()
}

fn is_home(image: &Image, path: &str) -> bool {
    is_within(path, "/home") || accounts(Some(image)).any(|account| account.home == path)
}

fn is_data_name(name: &str) -> bool {
    DATA_NAMES.split(' ').any(|own| own == name)
}

/// Such as `PGDATA`, `LOG_DIR` or `--storage.path`.
fn names_data(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    name.contains("data") || name == "--dir" || name.split(['_', '-', '.']).any(is_data_name)
}

fn is_input(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or_default();
    is_within(path, "/etc") || INPUT_NAMES.split(' ').any(|part| name.contains(part))
}

/// As `redis` is after `redis-server`, `mysql` after `mysqld`, and `postgresql` after `postgres`.
fn is_named_after(folder: &str, program: &str) -> bool {
    let stem = program.split(['-', '.']).next().unwrap_or_default();
    stem.len() > 3 && folder.starts_with(stem.strip_suffix('d').unwrap_or(stem))
}

/// Whether it is a folder with nothing but folders, dot files and logs, as far down as data folders are looked for.
pub(super) fn holds_no_files(folder: &Entry) -> bool {
    fn is_unused(entry: &Entry, depth: usize) -> bool {
        let is_ignored = |name: &str, child: &Entry| {
            name.starts_with('.') || (name.rsplit('.').next() == Some("log") && child.is_file())
        };
        let mut children = entry.children();
        entry.is_directory()
            && depth < MAX_DEPTH
            && children.all(|(name, child)| is_ignored(name, child) || is_unused(child, depth + 1))
    }
    is_unused(folder, 0)
}
