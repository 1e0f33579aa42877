//! Traces a rendered object's field back to the template or the file that its author can edit.
//!
//! Neither Helm nor Kustomize keeps line numbers, so the line is the best match and not a certainty.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use super::inputs::Read;
use super::outline::{Outline, Template};
use super::overlay::{Origins, Overlays};
use super::repository::{Parts, Repository, Root};
use super::templates::Templates;
use crate::yaml::SourceFile;

/// Some bytes in a file.
#[derive(Clone)]
pub struct Place<'a> {
    pub file: &'a SourceFile,
    pub span: Range<usize>,
}

pub struct Tracer<'a> {
    overlays: Overlays<'a>,
    /// By the file's name. Each is read when an object first comes from it.
    templates: HashMap<&'a str, OnceLock<Arc<Template<'a>>>>,
}

/// Where one rendered object comes from.
pub struct Trace<'a> {
    /// The start of the object.
    pub start: Place<'a>,
    way: Way<'a>,
}

enum Way<'a> {
    Unknown,
    Template {
        template: Arc<Template<'a>>,
        rendered: Outline<'a>,
        rendered_start: usize,
    },
    Bases(Box<Origins<'a>>),
}

impl<'a> Tracer<'a> {
    pub fn new(repository: &'a Repository) -> Self {
        let mut templates = HashMap::new();
        for root in &repository.roots {
            if let Parts::Templates(files) = &root.parts {
                let names = files.files().map(|file| file.name.as_str());
                templates.extend(names.map(|name| (name, OnceLock::new())));
            }
        }
        Self {
            templates,
            overlays: Overlays::new(repository),
        }
    }

    /// `has_findings` says whether any field will be looked for, which takes more work.
    pub fn trace(&self, root: &'a Root, read: &Read<'a>, has_findings: bool) -> Trace<'a> {
        let found = match &root.parts {
            Parts::Templates(templates) => in_templates(self, templates, read),
            Parts::Bases(paths) => {
                let origins = self.overlays.origins(root, paths, read, has_findings);
                Some(Trace {
                    start: origins.start.clone(),
                    way: Way::Bases(Box::new(origins)),
                })
            }
        };
        found.unwrap_or(Trace {
            start: Place {
                file: &root.marker,
                span: 0..0,
            },
            way: Way::Unknown,
        })
    }
}

impl<'a> Trace<'a> {
    /// The place of the field at a JSON pointer, which the rendered file has at `rendered_offset`.
    pub fn field(&self, pointer: &str, rendered_offset: usize) -> Place<'a> {
        let found = match &self.way {
            Way::Unknown => None,
            _ if pointer.is_empty() => None,
            Way::Template {
                template,
                rendered,
                rendered_start,
            } => {
                let offset = rendered_offset.saturating_sub(*rendered_start);
                let file = self.start.file;
                template
                    .source_of(rendered, offset)
                    .map(|span| Place { file, span })
            }
            Way::Bases(origins) => origins.field(pointer),
        };
        found.unwrap_or_else(|| self.start.clone())
    }
}

fn in_templates<'a>(
    tracer: &Tracer<'a>,
    templates: &'a Templates,
    read: &Read<'a>,
) -> Option<Trace<'a>> {
    let file = templates.named(read.document.helm_source()?)?;
    let template = tracer.templates.get(file.name.as_str())?;
    let template = Arc::clone(template.get_or_init(|| Arc::new(Template::of(&file.text))));
    let rendered = Outline::of(read.document.text);
    let first_line = template.source_of(&rendered, 0);
    Some(Trace {
        start: Place {
            file,
            span: first_line.unwrap_or(0..0),
        },
        way: Way::Template {
            template,
            rendered,
            rendered_start: read.document.start,
        },
    })
}
