//! Workflow commands, which GitHub Actions shows beside the lines of a pull request.

use std::io::{self, Write};

use super::{Annotation, Report};
use crate::text::printable;

pub fn render(report: &Report, out: &mut impl Write) -> io::Result<()> {
    report
        .annotations()
        .try_for_each(|annotation| out.write_all(command(&annotation).as_bytes()))
}

fn command(annotation: &Annotation) -> String {
    let level = if annotation.is_error {
        "error"
    } else {
        "warning"
    };
    let in_file = annotation.place.filter(|(file, ..)| *file != "-");
    let place = in_file.map(|(file, line, column)| {
        format!(
            "file={},line={line},col={column},",
            property(file.trim_start_matches("./"))
        )
    });
    format!(
        "::{level} {}title={}::{}\n",
        place.unwrap_or_default(),
        property(annotation.rule),
        data(&annotation.text())
    )
}

fn data(text: &str) -> String {
    printable(
        &text
            .replace('%', "%25")
            .replace('\r', "%0D")
            .replace('\n', "%0A"),
    )
    .into_owned()
}

fn property(text: &str) -> String {
    data(text).replace(':', "%3A").replace(',', "%2C")
}
