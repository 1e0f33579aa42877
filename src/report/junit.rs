//! JUnit XML: a suite for each file, chart, Kustomization or namespace, and a case for each object.
//!
//! Each case is written as it is made, since all of them together are larger than the input.

use std::collections::HashMap;
use std::io::{self, Write};

use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesStart, BytesText, Event};

use super::{Annotation, Report, Reported, Verdict};
use crate::rules::start::UNREAD_IMAGE;
use crate::sources::inputs::Broken;
use crate::text::printable;
use crate::yaml::SourceFile;

struct Junit<W> {
    xml: Writer<W>,
    denies_warnings: bool,
    /// CI systems keep only one of two cases with the same name, which could hide a failure.
    names: HashMap<String, usize>,
}

pub fn render(report: &Report, denies_warnings: bool, out: &mut impl Write) -> io::Result<()> {
    let mut junit = Junit {
        xml: Writer::new_with_indent(&mut *out, b' ', 4),
        denies_warnings,
        names: HashMap::with_capacity(report.results.len()),
    };
    let declaration = BytesDecl::new("1.0", Some("UTF-8"), None);
    junit.xml.write_event(Event::Decl(declaration))?;
    let errors = report.broken.len() + report.unlisted.len();
    let all = junit.totals("testsuites", "tenure", &report.results, errors);
    junit.within(all, |junit| {
        let is_same_suite = |one: &Verdict, other: &Verdict| suite_name(one) == suite_name(other);
        let mut suites = report.results.chunk_by(is_same_suite);
        suites.try_for_each(|results| junit.suite(results))?;
        report.broken.iter().try_for_each(|one| junit.broken(one))?;
        report.unlisted.iter().try_for_each(|one| {
            let case = tag("testcase", &[("name", &one.resource)]);
            junit.error(&one.resource, case, &one.to_string())
        })
    })?;
    writeln!(out)
}

impl<W: Write> Junit<W> {
    fn suite(&mut self, results: &[Verdict]) -> io::Result<()> {
        let name = results.first().map_or("", suite_name);
        self.within(self.totals("testsuite", name, results, 0), |junit| {
            results.iter().try_for_each(|verdict| junit.case(verdict))
        })
    }

    fn case(&mut self, verdict: &Verdict) -> io::Result<()> {
        let name = self.unique_name(verdict);
        let mut case = tag(
            "testcase",
            &[("name", &name), ("classname", suite_name(verdict))],
        );
        if let Some(origin) = verdict.origin {
            add_place(&mut case, origin.file, origin.offset);
        }
        if verdict.findings.is_empty() {
            return self.xml.write_event(Event::Empty(case));
        }
        let (unread, others): (Vec<_>, Vec<_>) = verdict
            .annotations()
            .partition(|annotation| annotation.rule == UNREAD_IMAGE.id);
        let (failures, warnings): (Vec<_>, Vec<_>) = others
            .into_iter()
            .partition(|annotation| annotation.is_error || self.denies_warnings);
        self.within(case, |junit| {
            if let Some(first) = failures.first() {
                let failure = tag(
                    "failure",
                    &[("message", &first.text()), ("type", first.rule)],
                );
                junit.lines(failure, &failures)?;
            }
            if let Some(first) = unread.first() {
                let error = tag("error", &[("message", &first.text()), ("type", first.rule)]);
                junit.lines(error, &unread)?;
            }
            if !warnings.is_empty() {
                junit.lines(tag("system-out", &[]), &warnings)?;
            }
            Ok(())
        })
    }

    fn broken(&mut self, Broken { file, problem, .. }: &Broken) -> io::Result<()> {
        let (line, column) = file.position(problem.offset);
        let name = format!("{}:{line}:{column}", file.name);
        let mut case = tag("testcase", &[("name", &name)]);
        add_place(&mut case, file, problem.offset);
        self.error(&file.name, case, &file.locate(problem).to_string())
    }

    /// A suite of one case, which couldn't be checked.
    fn error(&mut self, suite: &str, case: BytesStart<'static>, message: &str) -> io::Result<()> {
        let error = tag("error", &[("message", message)]);
        self.within(self.totals("testsuite", suite, &[], 1), |junit| {
            junit.within(case, |junit| junit.xml.write_event(Event::Empty(error)))
        })
    }

    /// The start of a suite, or of all suites. `errors` counts the documents that can't be read.
    fn totals(
        &self,
        element: &'static str,
        name: &str,
        results: &[Verdict],
        errors: usize,
    ) -> BytesStart<'static> {
        let is_unread = |reported: &Reported| reported.finding.rule == UNREAD_IMAGE;
        let unjudged = results
            .iter()
            .filter(|own| own.findings.iter().any(is_unread));
        let fails = |verdict: &&Verdict| {
            !verdict.is_allowed()
                || verdict.cannot_start()
                || (self.denies_warnings && !verdict.findings.iter().all(is_unread))
        };
        let failures = results.iter().filter(fails).count();
        let attributes = [
            ("name", name),
            ("tests", &(results.len() + errors).to_string()),
            ("skipped", "0"),
            ("failures", &failures.to_string()),
            ("errors", &(errors + unjudged.count()).to_string()),
        ];
        tag(element, &attributes)
    }

    fn unique_name(&mut self, verdict: &Verdict) -> String {
        let name = printable(&verdict.full_title()).into_owned();
        let number = self.names.entry(name.clone()).or_default();
        *number += 1;
        if *number > 1 {
            format!("{name} ({number})")
        } else {
            name
        }
    }

    /// An element with a line for each finding.
    fn lines(&mut self, start: BytesStart, annotations: &[Annotation]) -> io::Result<()> {
        let mut text = String::new();
        for annotation in annotations {
            let place = annotation
                .place
                .map(|(file, line, column)| format!("{file}:{line}:{column}: "))
                .unwrap_or_default();
            let line = format!("{place}[{}] {}", annotation.rule, annotation.text());
            text.extend([&printable(&line), "\n"]);
        }
        self.within(start, |junit| {
            junit.xml.write_event(Event::Text(BytesText::new(&text)))
        })
    }

    fn within(
        &mut self,
        start: BytesStart,
        content: impl FnOnce(&mut Self) -> io::Result<()>,
    ) -> io::Result<()> {
        let end = start.to_end().into_owned();
        self.xml.write_event(Event::Start(start))?;
        content(self)?;
        self.xml.write_event(Event::End(end))
    }
}

fn suite_name<'a>(verdict: &'a Verdict) -> &'a str {
    verdict.origin.map_or(&verdict.namespace, |origin| {
        &origin.root.unwrap_or(origin.file).name
    })
}

/// XML has no way to write a control character, so the values are made printable.
fn tag(element: &'static str, attributes: &[(&str, &str)]) -> BytesStart<'static> {
    let mut start = BytesStart::new(element);
    for (key, value) in attributes {
        start.push_attribute((*key, &*printable(value)));
    }
    start
}

/// GitLab and others link a case to the file in these attributes.
fn add_place(case: &mut BytesStart, file: &SourceFile, offset: usize) {
    case.push_attribute(("file", &*printable(file.name.trim_start_matches("./"))));
    case.push_attribute(("line", file.line(offset).0.to_string().as_str()));
}
