//! The report for people: each finding at its source line, and a short summary.

use std::fmt::Write as _;
use std::io::{self, Write};
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use rayon::prelude::*;

use super::{Outlook, Readiness, Report, Reported, Verdict};
use crate::model::Class;
use crate::object::field_name;
use crate::rules::catalog;
use crate::text::{is_invisible, list, printable};
use crate::yaml::SourceFile;

/// Of a long line, such as minified JSON, this many bytes are shown on each side of the mark.
const CONTEXT_BYTES: usize = 100;
/// Objects are rendered this many at a time, so that a long report is never all in memory.
const BATCH_SIZE: usize = 1024;

pub fn render(report: &Report, has_colour: bool, out: &mut impl Write) -> io::Result<()> {
    let renderer = if has_colour {
        Renderer::styled()
    } else {
        Renderer::plain()
    };
    for broken in &report.broken {
        let title = Level::ERROR
            .primary_title(printable(&broken.problem.message))
            .id(catalog::INVALID.id);
        let at = broken.problem.offset;
        let group = quote_source(Group::with_title(title), broken.file, at..at);
        writeln!(out, "{}\n", renderer.render(&[group]))?;
    }
    let with_findings: Vec<&Verdict> = report
        .results
        .iter()
        .filter(|verdict| !verdict.findings.is_empty())
        .collect();
    for batch in with_findings.chunks(BATCH_SIZE) {
        let text: String = batch
            .par_iter()
            .map(|verdict| findings(verdict, &renderer))
            .collect();
        out.write_all(text.as_bytes())?;
    }
    if let Some(namespaces) = &report.namespaces {
        out.write_all(readiness(namespaces, &report.results).as_bytes())?;
    }
    let grants = report.grants.as_deref().unwrap_or_default();
    out.write_all(super::grants::text(grants).as_bytes())?;
    let tenants = report.tenants().unwrap_or_default();
    out.write_all(super::tenants::text(&tenants).as_bytes())?;
    out.write_all(super::closing(report).as_bytes())
}

fn findings(verdict: &Verdict, renderer: &Renderer) -> String {
    let advised = verdict
        .findings
        .iter()
        .rposition(|reported| reported.finding.rule.class() == Class::PodSecurity);
    let mut text = String::new();
    for (index, reported) in verdict.findings.iter().enumerate() {
        let Reported { finding, span, .. } = reported;
        let level = if finding.is_error() {
            Level::ERROR
        } else {
            Level::WARNING
        };
        let mut group = Group::with_title(
            level
                .primary_title(printable(&finding.message))
                .id(&*finding.rule),
        );
        let place = match verdict.origin {
            Some(origin) => {
                let file = reported.file.unwrap_or(origin.file);
                // A command line may hold a password, and the message has the evidence.
                let is_command =
                    finding.rule.class() == Class::Start && finding.path.ends_with("/command");
                group = if is_command {
                    group.element(source_place(file, span.start))
                } else {
                    quote_source(group, file, span.clone())
                };
                origin
                    .helm_source
                    .map(|template| format!(", from {template}"))
            }
            None => {
                (!finding.path.is_empty()).then(|| format!(", at {}", field_name(&finding.path)))
            }
        };
        let note = format!("in {}{}", verdict.full_title(), place.unwrap_or_default());
        group = group.element(Level::NOTE.message(printable(&note).into_owned()));
        group = group.elements(
            finding
                .help
                .iter()
                .map(|help| Level::HELP.message(printable(help))),
        );
        if advised == Some(index)
            && let Some(advice) = &verdict.advice
        {
            group = group.elements(advice.steps.iter().map(|step| {
                let mut text = printable(&step.text).into_owned();
                text.extend(step.command.iter().flat_map(|command| ["\n", command]));
                Level::HELP.message(text)
            }));
        }
        text.extend([&renderer.render(&[group]), "\n\n"]);
    }
    text
}

fn source_place(file: &SourceFile, offset: usize) -> annotate_snippets::Origin<'_> {
    let (line, column) = file.position(offset);
    annotate_snippets::Origin::path(printable(&file.name))
        .line(line)
        .char_column(column)
}

/// CI logs are widely read, so the quotation stops short of any Secret.
fn quote_source<'a>(group: Group<'a>, file: &'a SourceFile, span: Range<usize>) -> Group<'a> {
    let ((number, _), (_, line)) = (file.position(span.start), file.line(span.start));
    let origin = source_place(file, span.start);
    // A file that must not be quoted comes empty, or with its lines blanked.
    if file.text.trim_start().is_empty() {
        return group.element(origin);
    }
    let line_end = line.start
        + file
            .slice(line.clone())
            .trim_end_matches(['\r', '\n'])
            .len();
    let near = |offset: usize| {
        file.text
            .floor_char_boundary(offset)
            .clamp(line.start, line_end)
    };
    let mark_start = near(span.start);
    let mark_end = near(span.end.min(span.start + CONTEXT_BYTES));
    let window = near(mark_start.saturating_sub(CONTEXT_BYTES))..near(mark_end + CONTEXT_BYTES);
    let Some(Range { start, end }) = file.secrets().clip(window, mark_start) else {
        return group.element(origin);
    };
    let mark_end = mark_end.min(end);
    let shown = |range| {
        file.slice(range)
            .replace(|c| c != '\t' && is_invisible(c), "\u{fffd}")
    };
    let [before, marked, after] =
        [start..mark_start, mark_start..mark_end, mark_end..end].map(shown);
    let mark = AnnotationKind::Primary.span(before.len()..before.len() + marked.len());
    let snippet = Snippet::source([before, marked, after].concat())
        .line_start(number)
        .annotation(mark);
    // The renderer counts the column from the start of what it is shown.
    if start == line.start {
        group.element(snippet.path(printable(&file.name)))
    } else {
        group.element(origin).element(snippet)
    }
}

fn readiness(namespaces: &[Readiness], results: &[Verdict]) -> String {
    let mut text = String::new();
    for namespace in namespaces {
        let outlook = match namespace.outlook {
            Outlook::Exempt => "exempt".to_owned(),
            Outlook::Safe => "enforce is safe".to_owned(),
            Outlook::NotEnforced => {
                "its pods would pass, but it is not enforced, as Tenure's webhooks are not registered"
                    .to_owned()
            }
            Outlook::Unknown if namespace.blocked.is_empty() => {
                "can't tell what enforce would do".to_owned()
            }
            Outlook::Unknown => format!(
                "can't tell what enforce would do; unless an unseen grant admits it, it would block {}",
                list(&namespace.blocked)
            ),
            Outlook::ChangesUids if !namespace.unkept.is_empty() => "enforce would change IDs".to_owned(),
            Outlook::ChangesUids => {
                "enforce would change IDs; `tenure adopt` keeps them".to_owned()
            }
            Outlook::Blocks => format!("enforce would block {}", list(&namespace.blocked)),
        };
        let mode = if namespace.outlook == Outlook::Exempt {
            String::new()
        } else {
            format!(" ({})", namespace.mode.as_str())
        };
        // Writing to a String can't fail.
        let _ = writeln!(
            text,
            "namespace {}{mode}: {}",
            namespace.name,
            printable(&outlook)
        );
        for problem in &namespace.unkept {
            let _ = writeln!(
                text,
                "  `tenure adopt` would stop at {}",
                printable(problem)
            );
        }
        // An audit's results are sorted by namespace.
        let own = results
            .iter()
            .skip(results.partition_point(|result| *result.namespace < *namespace.name));
        for pod in own
            .take_while(|result| result.namespace == namespace.name)
            .filter(|result| result.kind == "Pod")
        {
            let _ = writeln!(
                text,
                "  pod {}: {}",
                printable(&pod.name),
                pod.scc.as_deref().unwrap_or("no SCC admits it")
            );
        }
        if !namespace.grants.is_empty() {
            let _ = writeln!(text, "  these grants would help:\n{}", namespace.grants);
        }
    }
    text + "\n"
}
