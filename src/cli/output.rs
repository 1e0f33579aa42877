//! Standard output and standard error.

use std::io::{BufWriter, ErrorKind, IsTerminal, Write};

use crate::text::printable;

/// A reader that has gone, such as `head`, is no error.
pub fn print(bytes: &[u8]) -> std::io::Result<()> {
    let mut stdout = std::io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        other => other,
    }
}

/// Standard output, for text that is written piece by piece. Flush it at the end.
pub fn stream() -> impl Write {
    BufWriter::with_capacity(64 << 10, Printer)
}

/// Writes through [`print`].
struct Printer;

impl Write for Printer {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        print(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// One line on standard error.
pub fn tell(line: &str) {
    print_aside(&format!("{}\n", printable(line)));
}

/// If standard error is closed, there is nowhere to say so.
pub fn print_aside(text: &str) {
    let _ = std::io::stderr().write_all(text.as_bytes());
}

/// Follows the terminal, `NO_COLOR` and `CLICOLOR_FORCE`.
pub fn has_colour(stream: &impl anstream::stream::RawStream) -> bool {
    anstream::AutoStream::choice(stream) != anstream::ColorChoice::Never
}

/// A line on the terminal that each update replaces, and that is gone afterwards.
pub struct Progress {
    is_shown: bool,
}

impl Progress {
    pub fn new() -> Self {
        Self {
            is_shown: std::io::stderr().is_terminal(),
        }
    }

    pub fn show(&self, line: &str) {
        if self.is_shown {
            print_aside(&format!("\r\x1b[K{}", crate::text::shorten(line, 72)));
        }
    }

    /// The same, but without a terminal it is written as a line of its own.
    pub fn log(&self, line: &str) {
        if self.is_shown {
            self.show(line);
        } else {
            tell(line);
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.show("");
    }
}
