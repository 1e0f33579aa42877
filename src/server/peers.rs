//! Shares a port's connections and body bytes among those who call it, so that none can shut out another.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore};
use tokio::time::Instant;

/// Of the bytes of large bodies in flight, the share of a peer that is not known to be an API server.
const MAX_BYTES_OF_STRANGER: usize = 16 << 20;

#[derive(Clone, Copy)]
pub struct Limits {
    pub connections: usize,
    /// For each address that is not known to be an API server's.
    pub connections_of_stranger: usize,
    /// How long a connection must have been idle before its own peer's next one may replace it.
    /// `None` replaces even one that is in use.
    pub quiet: Option<Duration>,
}

/// One open connection.
pub struct Connection {
    pub ip: IpAddr,
    /// Shared by all of the peer's connections.
    pub body_bytes: Arc<Semaphore>,
    /// A connection never changes hands, so this is asked only until it is true.
    pub is_trusted: AtomicBool,
    pub opened: Instant,
    /// When a request last started.
    pub last_request: Mutex<Option<Instant>>,
    pub is_busy: AtomicBool,
    pub evicted: Notify,
}

impl Connection {
    pub fn last_used(&self) -> Instant {
        self.last_request.lock().unwrap_or(self.opened)
    }
}

#[derive(Default)]
struct Peer {
    connections: Vec<Arc<Connection>>,
    is_trusted: bool,
}

pub struct Peers {
    limits: Limits,
    by_address: Mutex<HashMap<IpAddr, Peer>>,
}

impl Peers {
    pub fn new(limits: Limits) -> Self {
        Self {
            limits,
            by_address: Mutex::default(),
        }
    }

    /// Takes a new connection in, at the cost of an older one if need be. `None` if there is no room.
    pub fn admit(&self, ip: IpAddr, is_trusted: bool) -> Option<Arc<Connection>> {
        let mut peers = self.by_address.lock();
        let own = peers.get(&ip).map_or(0, |peer| peer.connections.len());
        if !is_trusted && own >= self.limits.connections_of_stranger {
            self.evict_own(&mut peers, ip)?;
        } else if peers
            .values()
            .map(|peer| peer.connections.len())
            .sum::<usize>()
            >= self.limits.connections
        {
            let strangers = peers
                .iter()
                .filter(|(other, peer)| **other != ip && !peer.is_trusted);
            let greediest = strangers
                .map(|(other, peer)| (peer.connections.len(), *other))
                .max();
            match greediest {
                Some((held, other)) if is_trusted || held > own => evict(&mut peers, other, None)?,
                _ => self.evict_own(&mut peers, ip)?,
            }
        }
        let peer = peers.entry(ip).or_default();
        let shared = peer
            .connections
            .first()
            .map(|other| other.body_bytes.clone());
        let connection = Arc::new(Connection {
            ip,
            body_bytes: shared.unwrap_or_else(|| Arc::new(Semaphore::new(MAX_BYTES_OF_STRANGER))),
            is_trusted: AtomicBool::new(false),
            opened: Instant::now(),
            last_request: Mutex::default(),
            is_busy: AtomicBool::new(false),
            evicted: Notify::new(),
        });
        peer.is_trusted = is_trusted;
        peer.connections.push(connection.clone());
        Some(connection)
    }

    pub fn release(&self, connection: &Arc<Connection>) {
        remove(&mut self.by_address.lock(), connection);
    }

    fn evict_own(&self, peers: &mut HashMap<IpAddr, Peer>, ip: IpAddr) -> Option<()> {
        evict(peers, ip, self.limits.quiet)
    }
}

/// Closes the connection that a peer has not used for the longest.
fn evict(peers: &mut HashMap<IpAddr, Peer>, ip: IpAddr, quiet: Option<Duration>) -> Option<()> {
    let may_go = |connection: &&Arc<Connection>| {
        quiet.is_none_or(|quiet| {
            !connection.is_busy.load(Ordering::Relaxed) && connection.last_used().elapsed() > quiet
        })
    };
    let oldest = peers
        .get(&ip)?
        .connections
        .iter()
        .filter(may_go)
        .min_by_key(|other| other.last_used())?
        .clone();
    oldest.evicted.notify_one();
    remove(peers, &oldest);
    Some(())
}

fn remove(peers: &mut HashMap<IpAddr, Peer>, connection: &Arc<Connection>) {
    let Some(peer) = peers.get_mut(&connection.ip) else {
        return;
    };
    peer.connections
        .retain(|other| !Arc::ptr_eq(other, connection));
    if peer.connections.is_empty() {
        peers.remove(&connection.ip);
    }
}
