//! The ways out of a refusal, beyond mending each field.

use std::fmt;

/// There is at least one step.
#[derive(Clone, Debug)]
pub struct Advice {
    pub steps: Vec<Step>,
}

#[derive(Clone, Debug)]
pub struct Step {
    pub text: String,
    /// One line for a POSIX shell, in which users' text is quoted already.
    pub command: Option<String>,
}

impl Advice {
    pub fn new(text: impl Into<String>, command: Option<String>) -> Self {
        let text = text.into();
        Self {
            steps: vec![Step { text, command }],
        }
    }

    pub fn text(text: impl Into<String>) -> Self {
        Self::new(text, None)
    }

    #[must_use]
    pub fn then(mut self, next: Option<Self>) -> Self {
        self.steps
            .extend(next.into_iter().flat_map(|next| next.steps));
        self
    }
}

impl fmt::Display for Step {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.text)?;
        let mut command = self.command.iter();
        command.try_for_each(|command| write!(formatter, " {command}"))
    }
}

impl fmt::Display for Advice {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let steps: Vec<String> = self.steps.iter().map(Step::to_string).collect();
        formatter.write_str(&steps.join(" "))
    }
}
