//! One line for each finding, in the form that editors and `grep` know.

use std::io::{self, Write};

use super::{Annotation, Report};
use crate::text::printable;

pub fn render(report: &Report, out: &mut impl Write) -> io::Result<()> {
    report
        .annotations()
        .try_for_each(|one| out.write_all(line(&one).as_bytes()))
}

fn line(annotation: &Annotation) -> String {
    let level = if annotation.is_error {
        "error"
    } else {
        "warning"
    };
    let place = match annotation.place {
        Some((file, line, column)) => format!("{file}:{line}:{column}: "),
        None => String::new(),
    };
    let line = format!(
        "{place}{level}[{}]: {}",
        annotation.rule, annotation.problem
    );
    format!("{}\n", printable(&line))
}
