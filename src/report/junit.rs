//! JUnit XML: a suite for each file, chart, Kustomization or namespace, and a case for each object.

use std::collections::HashMap;
use std::io::{self, Write};

use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use super::{Annotation, Report, Verdict};
use crate::text::printable;
use crate::yaml::SourceFile;

pub fn render(report: &Report, denies_warnings: bool, out: &mut impl Write) -> io::Result<()> {
    let mut junit = quick_junit::Report::new("tenure");
    // CI systems keep only one of two cases with the same name, which could hide a failure.
    let mut names: HashMap<String, usize> = HashMap::with_capacity(report.results.len());
    for results in report
        .results
        .chunk_by(|one, other| suite_name(one) == suite_name(other))
    {
        let mut suite =
            TestSuite::new(printable(results.first().map_or("", suite_name)).into_owned());
        suite.test_cases.reserve_exact(results.len());
        for verdict in results {
            let mut name = printable(&verdict.full_title()).into_owned();
            let number = names.entry(name.clone()).or_default();
            *number += 1;
            if *number > 1 {
                name = format!("{name} ({number})");
            }
            suite.add_test_case(case(name, verdict, denies_warnings));
        }
        junit.add_test_suite(suite);
    }
    for broken in &report.broken {
        let mut status = TestCaseStatus::non_success(NonSuccessKind::Error);
        status
            .set_message(printable(&broken.file.locate(&broken.problem).to_string()).into_owned());
        let mut suite = TestSuite::new(printable(&broken.file.name).into_owned());
        let (line, column) = broken.file.position(broken.problem.offset);
        let name = format!("{}:{line}:{column}", printable(&broken.file.name));
        let mut case = TestCase::new(name, status);
        set_place(&mut case, broken.file, broken.problem.offset);
        suite.add_test_case(case);
        junit.add_test_suite(suite);
    }
    junit.serialize(out).map_err(io::Error::other)
}

fn suite_name<'a>(verdict: &'a Verdict) -> &'a str {
    verdict.origin.map_or(&verdict.namespace, |origin| {
        &origin.root.unwrap_or(origin.file).name
    })
}

/// GitLab and others link a case to the file in these attributes.
fn set_place(case: &mut TestCase, file: &SourceFile, offset: usize) {
    let name = printable(file.name.trim_start_matches("./")).into_owned();
    let line = file.line(offset).0.to_string();
    case.extra.insert("file".into(), name.into());
    case.extra.insert("line".into(), line.into());
}

fn case(name: String, verdict: &Verdict, denies_warnings: bool) -> TestCase {
    let line = |annotation: &Annotation| {
        let place = annotation
            .place
            .map(|(file, line, column)| format!("{file}:{line}:{column}: "))
            .unwrap_or_default();
        format!(
            "{}\n",
            printable(&format!(
                "{place}[{}] {}",
                annotation.rule,
                annotation.text()
            ))
        )
    };
    let (failures, warnings): (Vec<_>, Vec<_>) = verdict
        .annotations()
        .partition(|annotation| annotation.is_error || denies_warnings);
    let mut status = TestCaseStatus::success();
    if let Some(first) = failures.first() {
        status = TestCaseStatus::non_success(NonSuccessKind::Failure);
        status
            .set_type(first.rule)
            .set_message(printable(&first.text()).into_owned())
            .set_description(failures.iter().map(line).collect::<String>());
    }
    let mut case = TestCase::new(name, status);
    if let Some(origin) = verdict.origin {
        set_place(&mut case, origin.file, origin.offset);
    }
    case.set_classname(printable(suite_name(verdict)).into_owned());
    if !warnings.is_empty() {
        case.set_system_out(warnings.iter().map(line).collect::<String>());
    }
    case
}
