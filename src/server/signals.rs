//! The two ways in which the system asks the server to stop.

use std::io;

#[cfg(unix)]
use tokio::signal::unix::{Signal, SignalKind, signal};
#[cfg(windows)]
use tokio::signal::windows::{CtrlBreak, CtrlC, ctrl_break, ctrl_c};

/// From a supervisor, such as the kubelet.
#[cfg(unix)]
pub fn terminate() -> io::Result<Signal> {
    signal(SignalKind::terminate())
}

/// From a user at a terminal.
#[cfg(unix)]
pub fn interrupt() -> io::Result<Signal> {
    signal(SignalKind::interrupt())
}

#[cfg(windows)]
pub fn terminate() -> io::Result<CtrlBreak> {
    ctrl_break()
}

#[cfg(windows)]
pub fn interrupt() -> io::Result<CtrlC> {
    ctrl_c()
}
