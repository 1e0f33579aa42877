//! Splits a shell script into simple commands. It expands nothing, and takes any text.

use std::iter::Peekable;
use std::str::Chars;

#[derive(Debug, Default)]
pub(super) struct Command {
    /// From 1.
    pub line: usize,
    /// Without their quotes. A substitution stays as it is written.
    pub words: Vec<String>,
    /// The files after `>` and `>>`.
    pub outputs: Vec<String>,
    pub then: Operator,
    /// As a pattern of a `case` does, or a subshell.
    pub ends_in_bracket: bool,
}

/// What joins a command to the next.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Operator {
    /// A `;` or a line break.
    #[default]
    End,
    And,
    Or,
    Pipe,
    Background,
}

pub(super) struct Commands<'a> {
    rest: Peekable<Chars<'a>>,
    line: usize,
    /// What ends each here-document that starts on this line.
    delimiters: Vec<String>,
}

impl<'a> Commands<'a> {
    pub fn new(text: &'a str) -> Self {
        Self {
            rest: text.chars().peekable(),
            line: 1,
            delimiters: Vec::new(),
        }
    }

    /// The commands up to the next `;` or line break, such as `a && b || c`. Empty at the end.
    pub fn next_list(&mut self) -> Vec<Command> {
        let mut list = Vec::new();
        while let Some(command) = self.next_command() {
            let is_last = matches!(command.then, Operator::End | Operator::Background);
            list.push(command);
            if is_last {
                break;
            }
        }
        list
    }

    fn next_command(&mut self) -> Option<Command> {
        let mut command = Command::default();
        loop {
            self.skip_blanks();
            let is_empty = command.words.is_empty() && command.outputs.is_empty();
            if is_empty {
                command.line = self.line;
            }
            let Some(&first) = self.rest.peek() else {
                return (!is_empty).then_some(command);
            };
            match first {
                '#' => drop(self.rest_of_line()),
                '<' | '>' => command.outputs.extend(self.redirection()),
                '\n' | ';' | '(' | ')' | '&' | '|' => {
                    if let (Some(then), false) = (self.operator(), is_empty) {
                        return Some(Command {
                            then,
                            ends_in_bracket: first == ')',
                            ..command
                        });
                    }
                }
                _ => {
                    let word = self.word();
                    let is_descriptor = word.len() == 1 && self.rest.peek() == Some(&'>');
                    if !word.is_empty() && !is_descriptor {
                        command.words.push(word);
                    }
                }
            }
        }
    }

    fn take(&mut self) -> Option<char> {
        let character = self.rest.next()?;
        self.line += usize::from(character == '\n');
        Some(character)
    }

    fn take_if(&mut self, wanted: char) -> bool {
        self.rest.peek() == Some(&wanted) && self.take().is_some()
    }

    fn skip_blanks(&mut self) {
        while self.take_if(' ') || self.take_if('\t') || self.take_if('\r') {}
    }

    fn rest_of_line(&mut self) -> String {
        std::iter::from_fn(|| self.rest.next_if(|next| *next != '\n')).collect()
    }

    /// `None` if it turns out not to end the command.
    fn operator(&mut self) -> Option<Operator> {
        match self.take()? {
            '&' if self.take_if('&') => Some(Operator::And),
            '&' if self.rest.peek() == Some(&'>') => None,
            '&' => Some(Operator::Background),
            '|' if self.take_if('|') => Some(Operator::Or),
            '|' => Some(Operator::Pipe),
            '(' if self.rest.peek() == Some(&'(') => {
                self.copy_nested('(', ')', &mut String::new());
                None
            }
            // What follows a subshell applies to its last command.
            ')' => {
                self.skip_blanks();
                (!matches!(self.rest.peek(), Some('&' | '|' | '>'))).then_some(Operator::End)
            }
            '\n' => {
                for delimiter in std::mem::take(&mut self.delimiters) {
                    while self.rest_of_line().trim() != delimiter && self.take().is_some() {}
                    self.take();
                }
                Some(Operator::End)
            }
            _ => Some(Operator::End),
        }
    }

    /// Gives the file if it is one that is written.
    fn redirection(&mut self) -> Option<String> {
        let sign = self.take()?;
        let is_doubled = self.take_if(sign);
        let is_here_document = sign == '<' && is_doubled && !self.take_if('<');
        let is_descriptor = self.take_if('&');
        let _ = self.take_if('-') || self.take_if('|');
        self.skip_blanks();
        let word = self.word();
        if is_here_document {
            self.delimiters.push(word);
            return None;
        }
        (sign == '>' && !is_descriptor && !word.is_empty()).then_some(word)
    }

    fn word(&mut self) -> String {
        let mut word = String::new();
        let mut is_quoted = false;
        while let Some(&next) = self.rest.peek() {
            let nests =
                (next == '(' && word.ends_with(['$', '='])) || (next == '{' && word.ends_with('$'));
            if !is_quoted && !nests && " \t\r\n;&|()<>".contains(next) {
                break;
            }
            self.take();
            match next {
                '"' => is_quoted = !is_quoted,
                '\\' => word.extend(self.take().filter(|escaped| *escaped != '\n')),
                '\'' if !is_quoted => {
                    word.extend(std::iter::from_fn(|| self.take().filter(|c| *c != '\'')));
                }
                '`' => {
                    word.push('`');
                    self.copy_nested('`', '`', &mut word);
                }
                _ if nests && !(is_quoted && word.ends_with('=')) => {
                    word.push(next);
                    self.copy_nested(next, if next == '(' { ')' } else { '}' }, &mut word);
                }
                _ => word.push(next),
            }
        }
        word
    }

    /// Copies as far as the bracket that closes one that has been taken.
    fn copy_nested(&mut self, open: char, close: char, word: &mut String) {
        let mut depth = 1_usize;
        while depth > 0
            && let Some(character) = self.take()
        {
            word.push(character);
            if character == '\\' {
                word.extend(self.take());
            } else if character == close {
                depth -= 1;
            } else if character == open {
                depth += 1;
            }
        }
    }
}
