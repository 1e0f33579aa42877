//! The few Containerfile instructions that the tests' images are written in. Nothing is run.

use tenure::model::image::{Config, FileCapabilities, Image};

use super::tarball::Tarball;
use super::{Value, json};

/// What a Containerfile adds to its base.
#[derive(Default)]
pub struct Containerfile {
    /// Empty for `scratch`.
    pub base: String,
    pub config: Config,
    pub files: Vec<File>,
}

pub struct File {
    pub path: String,
    pub uid: u32,
    pub gid: u32,
    pub mode: u16,
    pub content: Content,
    pub capabilities: Option<FileCapabilities>,
}

pub enum Content {
    Directory,
    /// Any file of the build context stands for a compiled program.
    Program,
    Text(String),
    Symlink(String),
}

impl Containerfile {
    pub fn parse(text: &str) -> Self {
        let mut parsed = Self::default();
        let mut lines = text.lines();
        while let Some(line) = lines.next() {
            let (instruction, rest) = line.split_once(' ').unwrap();
            let words: Vec<&str> = rest.split(' ').collect();
            let config = &mut parsed.config;
            match (instruction, words.as_slice()) {
                ("FROM", [base]) => parsed.base = (*base).into(),
                ("USER", [user]) => config.user = (*user).into(),
                ("WORKDIR", [path]) => config.working_dir = (*path).into(),
                ("ENV", pairs) => config.env.extend(pairs.iter().map(|&pair| pair.into())),
                ("VOLUME", paths) => config.volumes.extend(paths.iter().map(|&path| path.into())),
                ("ENTRYPOINT", _) => config.entrypoint = serde_json::from_str(rest).unwrap(),
                ("CMD", _) => config.cmd = serde_json::from_str(rest).unwrap(),
                ("COPY", [options @ .., source, path]) => {
                    let option = |name| options.iter().find_map(|word| word.strip_prefix(name));
                    let (uid, gid) = option("--chown=").unwrap_or("0:0").split_once(':').unwrap();
                    let content = if *source == "<<END" {
                        let body = lines.by_ref().take_while(|line| *line != "END");
                        Content::Text(
                            body.flat_map(|line| [line, "\n"])
                                .collect::<String>()
                                .replace("^M", "\r"),
                        )
                    } else {
                        Content::Program
                    };
                    parsed.add(
                        path,
                        [uid, gid, option("--chmod=").unwrap_or("644")],
                        content,
                    );
                }
                (
                    "RUN",
                    [
                        "install",
                        "-d",
                        "-o",
                        uid,
                        "-g",
                        gid,
                        "-m",
                        mode,
                        paths @ ..,
                    ],
                ) => {
                    for path in paths {
                        parsed.add(path, [uid, gid, mode], Content::Directory);
                    }
                }
                ("RUN", ["ln", "-s", target, path]) => {
                    parsed.add(
                        path,
                        ["0", "0", "777"],
                        Content::Symlink((*target).to_owned()),
                    );
                }
                ("RUN", ["setcap", capability, path]) => parsed.set_capability(capability, path),
                ("RUN", ["chgrp", "0", path, "&&", "chmod", "g=u", _]) => {
                    parsed.give_to_group_zero(path, false)
                }
                ("RUN", ["chgrp", "-R", "0", path, "&&", "chmod", "-R", "g=u", _]) => {
                    parsed.give_to_group_zero(path, true)
                }
                _ => panic!("can't build: {line}"),
            }
        }
        parsed
    }

    fn add(&mut self, path: &str, [uid, gid, mode]: [&str; 3], content: Content) {
        self.files.push(File {
            path: path.to_owned(),
            uid: uid.parse().unwrap(),
            gid: gid.parse().unwrap(),
            mode: u16::from_str_radix(mode, 8).unwrap(),
            content,
            capabilities: None,
        });
    }

    fn set_capability(&mut self, capability: &str, path: &str) {
        let (name, sets) = capability.split_once("=+").unwrap();
        let number = match name {
            "cap_net_bind_service" => 10,
            "cap_net_raw" => 13,
            "cap_ipc_lock" => 14,
            _ => panic!("no number for {name}"),
        };
        let file = self.files.iter_mut().rfind(|file| file.path == path);
        file.unwrap().capabilities = Some(FileCapabilities {
            permitted: 1 << number,
            inheritable: 0,
            effective: sets.contains('e'),
        });
    }

    /// `chgrp 0` and `chmod g=u`, for what this Containerfile has added.
    fn give_to_group_zero(&mut self, path: &str, is_recursive: bool) {
        let is_meant =
            |own: &str| own == path || (is_recursive && own.starts_with(&format!("{path}/")));
        for file in self.files.iter_mut().filter(|file| is_meant(&file.path)) {
            file.gid = 0;
            file.mode = file.mode & !0o070 | (file.mode & 0o700) >> 3;
        }
    }

    /// As a registry has it.
    pub fn config(&self) -> Value {
        let config = &self.config;
        let volumes: Value = config
            .volumes
            .iter()
            .map(|path| (path, json!({})))
            .collect();
        json!({
            "User": config.user, "Entrypoint": config.entrypoint, "Cmd": config.cmd,
            "Env": config.env, "WorkingDir": config.working_dir, "Volumes": volumes,
        })
    }

    /// `program` is the content of each compiled program.
    pub fn layer(&self, program: &[u8]) -> Tarball {
        self.files.iter().fold(Tarball::new(), |layer, file| {
            let mut layer = layer.owner(file.uid, file.gid);
            if let Some(set) = file.capabilities {
                layer = layer.capabilities(set.permitted.try_into().unwrap(), set.effective);
            }
            let path = file.path.trim_start_matches('/');
            match &file.content {
                Content::Directory => layer.directory(path, file.mode),
                Content::Program => layer.file(path, file.mode, program),
                Content::Text(text) => layer.file(path, file.mode, text),
                Content::Symlink(target) => layer.symlink(path, target),
            }
        })
    }

    /// As Tenure would read it, with no base.
    pub fn image(&self) -> Image {
        let mut builder = Image::builder().config(|config| {
            *config = Config {
                os: "linux".to_owned(),
                ..self.config.clone()
            }
        });
        builder = builder.accounts(
            "root:x:0:0::/root:\napp:x:1000:1000::/home/app:",
            "app:x:1000:\nstaff:x:50:app",
        );
        for file in &self.files {
            let File {
                path,
                uid,
                gid,
                mode,
                ..
            } = file;
            builder = match &file.content {
                Content::Directory => builder.directory(path, *uid, *gid, *mode),
                Content::Program => builder.program(path, *uid, *gid, *mode),
                Content::Text(text) => builder.script(path, *uid, *gid, *mode, text),
                Content::Symlink(target) => builder.symlink(path, target),
            };
            if let Some(capabilities) = file.capabilities {
                builder = builder.capabilities(path, capabilities);
            }
        }
        builder.build()
    }
}
