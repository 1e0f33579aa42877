//! The subcommands.

mod adopt;
mod assumptions;
mod audit;
mod baseline;
mod certs;
mod check;
mod coverage;
mod explain;
mod fix;
mod grant;
mod granted;
mod groups;
mod installed;
mod output;
mod outside;
mod owners;
mod pin;
mod printing;
mod roles;
mod serve;
mod start;
mod status;
mod stored;
mod variables;
mod verdicts;

use std::path::Path;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

pub use fix::check_and_fix;

use crate::report::Status;
use crate::settings::Config;
use crate::yaml::SourceFile;

const EXAMPLES: &str = "\
Examples:
  tenure check .                               Would the cluster admit this repository?
  tenure check --stock manifests/              Would plain OpenShift?
  tenure fix --diff manifests/                 Show the edits that would help
  tenure grant -n shop manifests/              Print the Grants that it would need
  tenure audit                                 Which namespaces are ready for enforce?
  tenure adopt -n shop                         Move one to enforce, and break nothing
  tenure status                                Is this cluster protected right now?
  tenure explain -n shop deployment/web        Which SCC does it get, and why?
  tenure serve --standalone                    Try the webhook without a cluster";

/// Pod security, tenant labels and ownership for shared Kubernetes and OpenShift clusters
#[derive(Parser)]
#[command(name = "tenure", version, after_help = EXAMPLES, max_term_width = 100)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Serve(serve::Arguments),
    Check(check::Arguments),
    Fix(fix::Arguments),
    Grant(grant::Arguments),
    Audit(audit::Arguments),
    Adopt(adopt::Arguments),
    Pin(pin::Arguments),
    Status(status::Arguments),
    Owners(owners::Arguments),
    Explain(explain::Arguments),
    Certs(certs::Arguments),
    /// Print a script that completes Tenure's commands in a shell
    #[command(after_help = "Example:\n  source <(tenure completions bash)")]
    Completions {
        /// The shell to complete in
        shell: clap_complete::Shell,
    },
}

pub fn main() -> ExitCode {
    let result = match Cli::parse().command {
        Command::Serve(arguments) => serve::run(arguments),
        Command::Check(arguments) => check::run(&arguments),
        Command::Fix(arguments) => fix::run(&arguments),
        Command::Grant(arguments) => grant::run(&arguments),
        Command::Audit(arguments) => audit::run(&arguments),
        Command::Adopt(arguments) => adopt::run(&arguments),
        Command::Pin(arguments) => pin::run(&arguments),
        Command::Status(arguments) => status::run(&arguments),
        Command::Owners(arguments) => owners::run(&arguments),
        Command::Explain(arguments) => explain::run(&arguments),
        Command::Certs(arguments) => certs::run(&arguments),
        Command::Completions { shell } => completions(shell),
    };
    let status = result.unwrap_or_else(|error| {
        match error.downcast_ref::<crate::settings::Mistakes>() {
            Some(mistakes) => mistakes
                .0
                .iter()
                .for_each(|mistake| output::tell(&format!("error: {mistake}"))),
            None => output::tell(&format!("error: {error:#}")),
        }
        Status::CouldNotCheck
    });
    ExitCode::from(status as u8)
}

fn completions(shell: clap_complete::Shell) -> anyhow::Result<Status> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "tenure", &mut script);
    output::print(&script)?;
    Ok(Status::Admitted)
}

fn load_config(path: Option<&Path>) -> anyhow::Result<Config> {
    Config::parse(&read_config(path)?)
}

/// With no path, an empty file, which means the defaults.
fn read_config(path: Option<&Path>) -> anyhow::Result<SourceFile> {
    match path {
        Some(path) => Ok(crate::sources::read_file(path)?),
        None => Ok(SourceFile::new("config", String::new())),
    }
}

/// For the commands that make a few calls to a cluster and end.
fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
}
