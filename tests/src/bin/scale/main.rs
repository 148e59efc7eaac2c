//! Measures delivery, upkeep and shards as the overlay grows. `docs/internals/scale.md` has the results.

mod baselines;
mod costs;
mod delivery;
mod hotspot;
mod plot;
mod processes;
mod workers;

use std::{error::Error, num::NonZeroU64, path::PathBuf, sync::Arc, time::Duration};

use clap::{Parser, Subcommand};
use netx_tests::{Doc, Node, Publish, Setup, Subscribe, World, noise};
use rand::RngExt;
use tokio::time::sleep;

/// 50 Mbit/s.
const UPLINK: u64 = 6_250_000;

type Fallible<T = ()> = Result<T, Box<dyn Error>>;

/// Measures the production protocol in the simulator, and prints tables in Markdown.
#[derive(Parser)]
struct Arguments {
    #[command(subcommand)]
    part: PartialList,
    /// Decides where the nodes are
    #[arg(long, global = true, default_value_t = 0)]
    seed: u64,
}

#[derive(Subcommand)]
enum PartialList {
    /// 2 KB documents beside the baselines, what a node's work costs, and forwarders that die
    Small {
        /// The sizes of the audience
        #[arg(long, value_delimiter = ',', default_value = "10,100,1000")]
        nodes: Vec<usize>,
        /// Draw the delays of the last size into this SVG file
        #[arg(long)]
        plot: Option<PathBuf>,
    },
    /// A 10 MB document beside the baselines, and with forwarders that die. It takes 40 MB of memory a node
    Large {
        /// The sizes of the audience
        #[arg(long, value_delimiter = ',', default_value = "10,100")]
        nodes: Vec<usize>,
    },
    /// Many equality subscriptions under one name, among 1,000 nodes. It takes 7 KB of memory for each
    Hotspot {
        /// How many
        #[arg(long, default_value_t = 1_000_000)]
        subscriptions: usize,
    },
    /// How the time to index a collection falls with the number of workers
    Workers,
    /// The same deliveries in the simulator and among 30 real processes
    Processes {
        /// The netx binary
        netx: PathBuf,
    },
}

/// Nodes across a continent or two, each of which knows its uplink.
fn wide_area() -> Setup {
    let mut setup = Setup {
        fanout: 8,
        delay_max: Duration::from_millis(150),
        access_delay_max: Duration::from_millis(5),
        uplink: NonZeroU64::new(UPLINK),
        sync_time_max: Duration::from_millis(2),
        ..Setup::default()
    };
    setup.settings.upload_limit = setup.uplink;
    setup
}

async fn wait(seconds: u64) {
    sleep(Duration::from_secs(seconds)).await;
}

fn document(world: &World, root: &str, bytes: usize) -> Doc {
    world.document(&noise(root, bytes, world.random().random()))
}

async fn publish(world: &World, node: Node, document: Doc) -> netx_dissemination::Receipt {
    world.publish(node, document, Publish::default()).await.expect("the publisher is up")
}

async fn subscribe(world: &Arc<World>, node: Node, name: &str, xpath: &str) {
    world.subscribe(node, name, xpath, Subscribe::default()).await.expect("the subscriber is up");
}

fn main() -> Fallible {
    let Arguments { part, seed } = Arguments::parse();
    match part {
        PartialList::Small { nodes, plot } => delivery::small(seed, &nodes, plot.as_deref())?,
        PartialList::Large { nodes } => delivery::large(seed, &nodes),
        PartialList::Hotspot { subscriptions } => hotspot::run(seed, subscriptions),
        PartialList::Workers => workers::run(seed),
        PartialList::Processes { netx } => processes::run(seed, &netx)?,
    }
    Ok(())
}
