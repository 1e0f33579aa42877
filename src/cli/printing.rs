//! The flags that choose a report's format, and printing it.

use std::fmt::Display;
use std::io::{IsTerminal, Write};

use serde::Serialize;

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

/// For the commands whose output is no list of findings.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum PlainFormat {
    Text,
    Json,
}

impl PlainFormat {
    pub fn print(self, shown: &(impl Display + Serialize)) -> anyhow::Result<()> {
        let text = match self {
            Self::Text => shown.to_string(),
            Self::Json => serde_json::to_string_pretty(shown)? + "\n",
        };
        Ok(output::print(text.as_bytes())?)
    }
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
        Ok(self.status(report))
    }

    pub fn status(&self, report: &Report) -> Status {
        report.status(self.deny_warnings)
    }

    pub fn is_text(&self) -> bool {
        self.format == Format::Text
    }
}
