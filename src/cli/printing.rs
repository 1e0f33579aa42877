//! The flags that choose a report's format, and printing it.

use std::io::{IsTerminal, Write};

use super::output;
use crate::report::{self, Report, Status};
use crate::sources::inputs::Broken;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Short,
    Json,
    Sarif,
    Junit,
    Github,
}

#[derive(clap::Args)]
#[group(id = "report")]
pub struct Arguments {
    /// The format of the report
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    /// Exit with 1 on a warning too
    #[arg(long)]
    deny_warnings: bool,
}

impl Arguments {
    pub fn print(&self, report: &Report) -> anyhow::Result<Status> {
        let out = &mut output::stream();
        match self.format {
            Format::Text => report::text(report, output::has_colour(&std::io::stdout()), out)?,
            Format::Short => report::short(report, out)?,
            Format::Json => report::json(report, out)?,
            Format::Sarif => report::sarif(report, out)?,
            Format::Junit => report::junit(report, self.deny_warnings, out)?,
            Format::Github => report::github(report, out)?,
        }
        out.flush()?;
        // Standard output may be going to a file, and a person must still see why the run failed.
        let is_text = matches!(self.format, Format::Text | Format::Short);
        if !(is_text && std::io::stdout().is_terminal()) {
            for Broken { file, problem, .. } in &report.broken {
                output::tell(&format!("could not check {}", file.locate(problem)));
            }
        }
        if self.format != Format::Text {
            output::print_aside(&report::closing(report));
        }
        Ok(report.status(self.deny_warnings))
    }
}
