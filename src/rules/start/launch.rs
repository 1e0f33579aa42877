//! A container at the moment when it starts, which is what each rule looks at.

use super::files::Files;
use super::pod::AdmittedContainer;
use super::process::Process;
use super::words::Word;
use crate::model::image::Image;

pub(super) struct Launch<'a> {
    pub container: AdmittedContainer<'a>,
    pub image: &'a Image,
    pub files: &'a Files<'a>,
    pub process: &'a Process,
    /// The program and its arguments.
    pub words: &'a [Word],
    pub scope: Scope,
}

/// Which findings are wanted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Scope {
    All,
    /// Those that could justify a Grant: none that a volume's mode mends, and none that rests on
    /// a guess about a claim or a config file.
    ForGrant,
}
