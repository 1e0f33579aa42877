//! Whether a pod runs its image's own program, and how it sets that up.

use super::files::Mounted;
use super::launch::Launch;
use super::words::{Word, behind_shell, is_shell, unwrapped};

const CONFIG_EXTENSIONS: [&str; 11] = [
    "cfg",
    "cnf",
    "conf",
    "hcl",
    "ini",
    "json",
    "properties",
    "toml",
    "xml",
    "yaml",
    "yml",
];

impl Launch<'_> {
    /// What the image runs by default, without the folders, and its own name.
    pub fn own_programs(&self) -> Vec<String> {
        let first = |words: &[String]| {
            let words = Word::all_known(words);
            let words = behind_shell(&words).unwrap_or(words);
            Some(unwrapped(&words).first()?.name().to_owned())
        };
        let repository = self.container.image().rsplit('/').next();
        let name = repository.and_then(|last| last.split([':', '@']).next());
        let config = &self.image.config;
        let names = [
            first(&config.entrypoint),
            first(&config.cmd),
            name.map(str::to_owned),
        ];
        let is_program =
            |name: &String| !name.is_empty() && !name.starts_with('-') && !is_shell(name);
        names.into_iter().flatten().filter(is_program).collect()
    }

    /// A pod may use a server's image only for its client or its shell, which need none of its folders.
    pub fn runs_own_program(&self) -> bool {
        let spec = self.container.spec;
        let mut words = unwrapped(self.words);
        // An entry script that is given a program runs that one.
        if let [first, rest @ ..] = words
            && self
                .program(first)
                .is_some_and(|file| file.entry.script().is_some())
            && rest
                .first()
                .is_some_and(|next| self.program(next).is_some())
        {
            words = rest;
        }
        let has_only_options = spec.args.is_empty() || words.len() > spec.args.len();
        if spec.command.is_empty() && has_only_options {
            return true;
        }
        let own = self.own_programs();
        let is_own = |path: &str| {
            let name = path.rsplit('/').next().unwrap_or_default();
            let stem = name.strip_suffix("-server").or(name.strip_suffix('d'));
            own.iter().any(|own| own == name || Some(&**own) == stem)
        };
        match words {
            [shell, arguments @ ..] if is_shell(shell.name()) => {
                let commands = arguments
                    .iter()
                    .flat_map(|word| word.text.split([';', '&', '|', '\n']));
                let mut programs = commands
                    .filter_map(|text| text.split_whitespace().find(|word| *word != "exec"));
                programs.any(is_own)
            }
            _ => words.first().is_some_and(|first| is_own(&first.text)),
        }
    }

    /// As with `--storage.path=/data`, where the pod mounts a volume.
    pub fn is_told_to_use_mount(&self) -> bool {
        let spec = self.container.spec;
        let words = spec.command.iter().chain(&spec.args).map(String::as_str);
        let joined = words.clone().filter_map(|word| word.split_once('='));
        let apart = words.clone().zip(words.skip(1));
        let added = spec
            .env
            .iter()
            .filter(|own| self.image.config.variable(&own.name).is_none());
        let variables = added.map(|own| (&*own.name, &*own.value));
        joined.chain(apart).chain(variables).any(|(name, path)| {
            let name = name.to_ascii_lowercase();
            let names_store = name == "--dir"
                || ["data", "db", "storage"]
                    .iter()
                    .any(|part| name.contains(part));
            names_store
                && path.starts_with('/')
                && self
                    .files
                    .mount_over(path)
                    .is_some_and(Mounted::is_writable)
        })
    }

    /// As Redis and its forks are by `--save ""`, unless they keep a log instead.
    pub fn is_told_to_keep_nothing(&self) -> bool {
        let has = |option: &str, value: &str| {
            let mut pairs = self.words.iter().zip(self.words.iter().skip(1));
            pairs.any(|(first, second)| first.text == option && second.text == value)
        };
        has("--save", "") && !has("--appendonly", "yes")
    }

    /// Whether the command, or a script in it, names a config file in a ConfigMap or a Secret.
    pub fn names_mounted_config(&self) -> bool {
        let parts = (self.words.iter()).flat_map(|word| word.text.split([' ', '\n', '=', ';']));
        let is_config = |path: &&str| {
            let extension = path.rsplit_once('.').map(|(_, extension)| extension);
            path.starts_with('/') && extension.is_some_and(|own| CONFIG_EXTENSIONS.contains(&own))
        };
        (parts.filter(is_config)).any(|path| {
            self.files
                .mount_over(path)
                .is_some_and(Mounted::is_projected)
        })
    }

    /// Whether the pod replaces the server's main config, which may move any of its folders.
    pub fn has_own_config(&self) -> bool {
        let programs = self.own_programs();
        let usual = programs
            .iter()
            .map(|name| format!("/etc/{name}/{name}.conf"));
        let named = self
            .words
            .iter()
            .skip(1)
            .filter_map(|word| word.text.rsplit('=').next());
        let named = named.filter(|path| path.starts_with('/') && path.contains('.'));
        (usual.chain(named.map(str::to_owned))).any(|path| self.files.mount_over(&path).is_some())
    }
}
