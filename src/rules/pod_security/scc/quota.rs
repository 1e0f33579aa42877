//! Bounds the memory that the findings about one pod take.

use crate::model::{Finding, Rule};

const MAX_FINDINGS: usize = 10_000;
const MAX_BYTES: usize = 2 << 20;
/// Past the limits each rule still gets this many, which is what a denial shows of it.
const MIN_FINDINGS_PER_RULE: usize = 3;

#[derive(Default)]
pub struct Quota {
    findings: usize,
    bytes: usize,
    rule: &'static str,
    findings_of_rule: usize,
}

impl Quota {
    /// Words a finding if there is room for it. A rule's findings must come one after another.
    pub fn word(
        &mut self,
        rule: &'static Rule,
        finding: impl FnOnce() -> Finding,
    ) -> Option<Finding> {
        if rule.id != self.rule {
            self.rule = rule.id;
            self.findings_of_rule = 0;
        }
        let is_used_up = self.findings >= MAX_FINDINGS || self.bytes >= MAX_BYTES;
        if is_used_up && self.findings_of_rule >= MIN_FINDINGS_PER_RULE {
            return None;
        }
        let finding = finding();
        self.findings += 1;
        self.findings_of_rule += 1;
        self.bytes += finding.message.len() + finding.path.len();
        Some(finding)
    }
}
