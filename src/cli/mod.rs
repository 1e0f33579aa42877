//! The subcommands.

mod assumptions;
mod audit;
mod certs;
mod check;
mod fix;
pub mod output;
mod serve;
mod verdicts;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

pub use fix::check_and_fix;

const EXAMPLES: &str = "\
Examples:
  helm template app ./chart | tenure check -   Would the cluster admit this?
  tenure check --stock manifests/              Would plain OpenShift?
  tenure fix --diff manifests/                 Show the edits that would help
  tenure audit                                 Which namespaces are ready for enforce?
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
    Audit(audit::Arguments),
    Certs(certs::Arguments),
    /// Print a script that completes Tenure's commands in a shell
    #[command(after_help = "Example:\n  source <(tenure completions bash)")]
    Completions {
        /// The shell to complete in
        shell: clap_complete::Shell,
    },
}

/// How a command ends, which is also its exit code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    Admitted = 0,
    Denied = 1,
    CouldNotCheck = 2,
}

pub fn main() -> ExitCode {
    let result = match Cli::parse().command {
        Command::Serve(arguments) => serve::run(arguments),
        Command::Check(arguments) => check::run(&arguments),
        Command::Fix(arguments) => fix::run(&arguments),
        Command::Audit(arguments) => audit::run(&arguments),
        Command::Certs(arguments) => certs::run(&arguments),
        Command::Completions { shell } => completions(shell),
    };
    let status = result.unwrap_or_else(|error| {
        match error.downcast_ref::<crate::settings::Mistakes>() {
            Some(mistakes) => mistakes.0.iter().for_each(|mistake| output::tell(&format!("error: {mistake}"))),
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

/// For the commands that make a few calls to a cluster and end.
fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()
}
