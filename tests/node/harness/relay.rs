//! A port on the machine's loopback that leads to a node's API server.

use std::net::{TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;

use super::prepared;
use crate::support::process::command;

/// A command that runs in the network namespace of the process `pid`.
pub fn in_network_of(pid: u32) -> Command {
    let mut nsenter = command("nsenter");
    nsenter.args(["--net", "--target", &pid.to_string()]);
    nsenter
}

pub struct Relay {
    pub port: u16,
    is_closed: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Relay {
    /// `pid` is a process in the node's network namespace.
    pub fn start(pid: u32) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let is_closed = Arc::new(AtomicBool::new(false));
        let thread = std::thread::spawn({
            let is_closed = is_closed.clone();
            move || {
                let sockets = listener
                    .incoming()
                    .flatten()
                    .take_while(|_| !is_closed.load(Ordering::SeqCst));
                let children: Vec<Child> = sockets.map(|socket| forward(socket, pid)).collect();
                for mut child in children {
                    let _ = child.kill();
                    let _ = child.wait();
                }
            }
        });
        Self {
            port,
            is_closed,
            thread: Some(thread),
        }
    }
}

/// Joining a namespace takes unsafe code, so a netcat inside it carries each connection.
fn forward(socket: TcpStream, pid: u32) -> Child {
    socket.set_nodelay(true).unwrap();
    let socket = OwnedFd::from(socket);
    let mut netcat = in_network_of(pid);
    netcat
        .arg(prepared("tools/bin/busybox"))
        .args(["nc", "127.0.0.1", "6443"]);
    netcat
        .stdin(socket.try_clone().unwrap())
        .stdout(socket)
        .stderr(Stdio::null())
        .spawn()
        .unwrap()
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.is_closed.store(true, Ordering::SeqCst);
        // A connection wakes the thread.
        if TcpStream::connect(("127.0.0.1", self.port)).is_ok() {
            let _ = self.thread.take().map(JoinHandle::join);
        }
    }
}
