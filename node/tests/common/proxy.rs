//! A slow, lossy link on loopback: a UDP proxy whose address a node advertises in place of its own.

use std::{
    collections::{HashMap, hash_map::Entry},
    io,
    net::{Ipv4Addr, SocketAddr},
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, Ordering},
    },
    thread,
    time::Duration,
};

use rand::{RngExt, SeedableRng, rngs::StdRng};
use tokio::{
    net::UdpSocket,
    sync::{mpsc, oneshot},
    time::{Instant, sleep_until},
};

/// What Ethernet leaves for a datagram. Larger ones are dropped.
const DATAGRAM_BYTES_MAX: usize = 1472;

/// What a link does to datagrams, the same each way.
#[derive(Clone, Copy, Default)]
pub(crate) struct Conditions {
    pub(crate) round_trip: Duration,
    /// The share that it loses at random.
    pub(crate) loss: f64,
    /// Its bytes a second, and the longest that a datagram may wait for its turn before it is dropped.
    pub(crate) bottleneck: Option<(u32, Duration)>,
}

#[derive(Default)]
struct Shared {
    node: OnceLock<SocketAddr>,
    bytes: AtomicU64,
}

/// It stops when dropped.
pub(crate) struct Proxy {
    address: SocketAddr,
    shared: Arc<Shared>,
    _running: oneshot::Sender<()>,
}

impl Proxy {
    pub(crate) fn start(conditions: Conditions) -> io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let front = runtime.block_on(UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)))?;
        let (running, stopped) = oneshot::channel();
        let proxy = Self { address: front.local_addr()?, shared: Arc::default(), _running: running };
        runtime.spawn(forward(front.into(), conditions, proxy.shared.clone()));
        thread::spawn(move || runtime.block_on(stopped));
        Ok(proxy)
    }

    pub(crate) fn address(&self) -> String {
        self.address.to_string()
    }

    /// Names the node behind it, which has no address until it has started.
    pub(crate) fn lead_to(&self, node: SocketAddr) {
        self.shared.node.set(node).expect("it leads to one node");
    }

    /// The bytes that it was given, both ways, whether or not they got through.
    pub(crate) fn bytes(&self) -> u64 {
        self.shared.bytes.load(Ordering::Relaxed)
    }
}

/// Gives each peer a socket of its own towards the node, as NAT would.
async fn forward(front: Arc<UdpSocket>, conditions: Conditions, shared: Arc<Shared>) -> io::Result<()> {
    let mut peers = HashMap::new();
    let mut buffer = [0; DATAGRAM_BYTES_MAX + 1];
    loop {
        let (bytes, peer) = front.recv_from(&mut buffer).await?;
        let Some(&node) = shared.node.get() else { continue };
        let seed = 2 * peers.len() as u64;
        let inward = match peers.entry(peer) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let back = Arc::new(UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)).await?);
                let mut outward = Wire::new(front.clone(), peer, conditions, seed, shared.clone());
                let inward = Wire::new(back.clone(), node, conditions, seed + 1, shared.clone());
                tokio::spawn(async move {
                    while let Ok(bytes) = back.recv(&mut buffer).await {
                        outward.carry(&buffer[..bytes]);
                    }
                });
                new.insert(inward)
            }
        };
        inward.carry(&buffer[..bytes]);
    }
}

/// One direction of one peer's link.
struct Wire {
    conditions: Conditions,
    random: StdRng,
    shared: Arc<Shared>,
    free_at: Instant,
    under_way: mpsc::UnboundedSender<(Instant, Vec<u8>)>,
}

impl Wire {
    fn new(
        from: Arc<UdpSocket>,
        to: SocketAddr,
        conditions: Conditions,
        seed: u64,
        shared: Arc<Shared>,
    ) -> Self {
        let (under_way, mut arriving) = mpsc::unbounded_channel::<(Instant, Vec<u8>)>();
        tokio::spawn(async move {
            while let Some((due, datagram)) = arriving.recv().await {
                if due > Instant::now() {
                    sleep_until(due).await;
                }
                from.send_to(&datagram, to).await.ok();
            }
        });
        Self { conditions, random: StdRng::seed_from_u64(seed), shared, free_at: Instant::now(), under_way }
    }

    fn carry(&mut self, datagram: &[u8]) {
        let Conditions { round_trip, loss, bottleneck } = self.conditions;
        self.shared.bytes.fetch_add(datagram.len() as u64, Ordering::Relaxed);
        if datagram.len() > DATAGRAM_BYTES_MAX || self.random.random_bool(loss) {
            return;
        }
        let now = Instant::now();
        self.free_at = self.free_at.max(now);
        if let Some((rate, queue)) = bottleneck {
            if self.free_at > now + queue {
                return;
            }
            self.free_at += Duration::from_secs(datagram.len() as u64) / rate;
        }
        self.under_way.send((self.free_at + round_trip / 2, datagram.to_vec())).ok();
    }
}
