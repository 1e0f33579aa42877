//! JUnit XML: a suite for each file or namespace, and a case for each object.

use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use super::{Annotation, Report, Verdict};
use crate::text::printable;

pub fn render(report: &Report, denies_warnings: bool) -> anyhow::Result<String> {
    let mut junit = quick_junit::Report::new("tenure");
    for results in report
        .results
        .chunk_by(|one, other| suite_name(one) == suite_name(other))
    {
        let mut suite =
            TestSuite::new(printable(results.first().map_or("", suite_name)).into_owned());
        suite.add_test_cases(results.iter().map(|verdict| case(verdict, denies_warnings)));
        junit.add_test_suite(suite);
    }
    for broken in report.broken {
        let mut status = TestCaseStatus::non_success(NonSuccessKind::Error);
        status
            .set_message(printable(&broken.file.locate(&broken.problem).to_string()).into_owned());
        let mut suite = TestSuite::new(printable(&broken.file.name).into_owned());
        suite.add_test_case(TestCase::new(
            format!("line {}", broken.file.line(broken.problem.offset).0),
            status,
        ));
        junit.add_test_suite(suite);
    }
    Ok(junit.to_string()?)
}

fn suite_name<'a>(verdict: &'a Verdict) -> &'a str {
    verdict
        .origin
        .map_or(&verdict.namespace, |origin| &origin.file.name)
}

fn case(verdict: &Verdict, denies_warnings: bool) -> TestCase {
    let line = |annotation: &Annotation| {
        let place = annotation
            .place
            .map(|(file, line, column)| format!("{file}:{line}:{column}: "))
            .unwrap_or_default();
        format!(
            "{}\n",
            printable(&format!("{place}[{}] {}", annotation.rule, annotation.text))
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
            .set_message(printable(&first.text).into_owned())
            .set_description(failures.iter().map(line).collect::<String>());
    }
    let mut case = TestCase::new(printable(&verdict.title()).into_owned(), status);
    case.set_classname(printable(suite_name(verdict)).into_owned());
    if !warnings.is_empty() {
        case.set_system_out(warnings.iter().map(line).collect::<String>());
    }
    case
}
