//! Copies, bytes and delays of deliveries, beside the baselines.

use std::{collections::BTreeSet, path::Path, sync::Arc, time::Duration};

use futures::future::join_all;
use netx_rendezvous::PREFILTER_MAX;
use netx_tests::{Node, Time, World, simulate};
use rand::seq::IteratorRandom;
use tokio::time::sleep;

use crate::{
    Fallible, UPLINK,
    baselines::{Baseline, Spread},
    costs, document, plot, publish, subscribe, wait, wide_area,
};

const SMALL_BYTES: usize = 2_000;
const LARGE_BYTES: usize = 10_000_000;

/// Where a publisher is matters, so there are several. They are the first nodes.
const PUBLISHERS: usize = 4;
const ROUNDS: usize = 5;

const DEATHS: &str = "| Nodes | Forwarders killed | Others that got it | The last after | Publisher's copies by then |\n|---|---|---|---|---|";

/// Sorted.
pub(crate) type Delays = Vec<Time>;

fn wants_some(node: Node) -> bool {
    node % 10 == 5
}

fn percentile(delays: &Delays, percent: usize) -> f64 {
    delays[(delays.len() * percent).div_ceil(100) - 1].as_secs_f64()
}

/// Everyone subscribes, each publisher comes to mirror their profiles, and ordinary traffic then runs for two minutes.
async fn prepare(world: &Arc<World>, nodes: usize, publishers: usize) {
    world.populate(nodes + 1).await;
    for node in world.up() {
        let world = world.clone();
        let xpath = if wants_some(node) { "/all | /some" } else { "/all" };
        tokio::spawn(async move { subscribe(&world, node, "s", xpath).await });
        sleep(Duration::from_millis(20)).await;
    }
    wait(5).await;
    for publisher in 0..publishers {
        let roots = ["some", "all"].into_iter().chain(["none"; PREFILTER_MAX]);
        join_all(roots.map(|root| publish(world, publisher, document(world, root, 10)))).await;
    }
    wait(120).await;
}

/// Publishes a document, and waits until its audience has read it from disk.
async fn deliver(world: &World, publisher: Node, root: &str, audience: &[Node], bytes: usize) -> Spread {
    let document = document(world, root, bytes);
    let nodes = world.up();
    let before: Vec<_> = nodes.iter().map(|&node| world.traffic(node)).collect();
    let began = world.now();
    publish(world, publisher, document).await;
    while audience.iter().any(|&node| world.arrival(node, "s", document).is_none()) {
        assert!(world.now() - began < Duration::from_secs(300), "a document did not arrive");
        sleep(Duration::from_millis(100)).await;
    }
    let publisher_bytes = world.traffic(publisher).bytes_sent - before[publisher].bytes_sent;
    // For any copy too many to show.
    wait(2).await;
    let seen = world.copies();
    let copies = |node: Node| match bytes > netx_schemas::chunks::WHOLE_BYTES_MAX {
        true => (world.traffic(node).bytes_received - before[node].bytes_received) as f64 / bytes as f64,
        false => seen.get(&(node, document)).map_or(0, Vec::len) as f64,
    };
    let delay = |&node: &Node| Some((node, world.arrival(node, "s", document)? - began));
    let others = nodes.iter().filter(|&&node| node != publisher);
    Spread {
        delays: audience.iter().filter_map(delay).collect(),
        copies: others.map(|&node| (node, copies(node))).collect(),
        publisher_bytes,
    }
}

/// One way of spreading, over several documents.
#[derive(Default)]
struct Tally {
    delays: Delays,
    direct: Delays,
    /// The highest ratio, among documents, of the two 95th percentiles.
    page_request: f64,
    wanted_copies: f64,
    other_copies: f64,
    publisher_bytes: u64,
    documents: usize,
}

impl Tally {
    fn add(&mut self, world: &World, publisher: Node, audience: &[Node], spread: Spread) {
        let mut delays: Delays = audience.iter().map(|node| spread.delays[node]).collect();
        let mut direct: Delays = audience.iter().map(|&node| world.distance(publisher, node)).collect();
        delays.sort_unstable();
        direct.sort_unstable();
        self.page_request = self.page_request.max(percentile(&delays, 95) / percentile(&direct, 95));
        for (all, these) in [(&mut self.delays, delays), (&mut self.direct, direct)] {
            all.extend(these);
            all.sort_unstable();
        }
        for (node, copies) in spread.copies {
            *if audience.contains(&node) { &mut self.wanted_copies } else { &mut self.other_copies } +=
                copies;
        }
        self.publisher_bytes += spread.publisher_bytes;
        self.documents += 1;
    }

    fn row(&self) -> String {
        let each = self.wanted_copies / self.delays.len() as f64;
        let others = self.other_copies / self.documents as f64;
        let [median, high] = [50, 95].map(|percent| 1000.0 * percentile(&self.delays, percent));
        let kilobytes = self.publisher_bytes as f64 / 1000.0 / self.documents as f64;
        format!(
            "{each:.2} | {others:.0} | {kilobytes:.0} | {median:.0} | {high:.0} | {:.2}",
            self.page_request
        )
    }
}

/// The tallies of netx and of each baseline.
async fn compare(world: &World, root: &str, bytes: usize, publishers: &[Node]) -> Vec<(&'static str, Tally)> {
    let mut tallies = Vec::new();
    for way in [None].into_iter().chain(Baseline::ALL.map(Some)) {
        let mut tally = Tally::default();
        for &publisher in publishers {
            let mut audience = world.up();
            audience.retain(|&node| node != publisher && (root == "all" || wants_some(node)));
            let spread = match way {
                None => deliver(world, publisher, root, &audience, bytes).await,
                Some(baseline) => baseline.spread(world, publisher, &audience, bytes).await,
            };
            tally.add(world, publisher, &audience, spread);
        }
        tallies.push((way.map_or("netx", Baseline::name), tally));
    }
    tallies
}

/// How far coordinates mispredict the delay from each node to the next, which it has seldom measured.
fn coordinate_error(world: &World) -> String {
    let place = |node| world.running(node).expect("it is up").overlay.rpc.hints(0).coordinates;
    let error = |node| {
        let true_us = world.distance(node - 1, node).as_secs_f64() * 1e6;
        100.0 * (place(node - 1).delay_us(place(node)) / true_us - 1.0).abs()
    };
    let mut errors: Vec<f64> = (1..world.up().len()).map(error).collect();
    errors.sort_by(f64::total_cmp);
    format!("{:.0}%, {:.0}%", errors[errors.len() / 2], errors[errors.len() * 9 / 10])
}

/// Kills a tenth of a tree's forwarders a while after node 0's receipt.
async fn kill_forwarders(world: &World, bytes: usize, after: Duration) -> String {
    let document = document(world, "all", bytes);
    let nodes = world.up().len() - 1;
    let began = world.now();
    let sent = world.traffic(0).bytes_sent;
    let tree = publish(world, 0, document).await.tree;
    let parents: BTreeSet<_> = tree.into_iter().map(|(parent, _)| parent).collect();
    let forwarders: Vec<_> = (1..=nodes).filter(|&node| parents.contains(&world.id(node))).collect();
    let victims = forwarders.iter().sample(&mut world.random(), forwarders.len().div_ceil(10));
    sleep(after).await;
    for &&victim in &victims {
        world.crash(victim).await;
    }
    let survivors = &world.up()[1..];
    let arrivals =
        || survivors.iter().filter_map(|&node| world.arrival(node, "s", document)).collect::<Vec<_>>();
    while arrivals().len() < survivors.len() && world.now() - began < Duration::from_secs(120) {
        sleep(Duration::from_millis(100)).await;
    }
    format!(
        "| {nodes} | {} of {} | {} of {} | {:.1} s | {:.1} |",
        victims.len(),
        forwarders.len(),
        arrivals().len(),
        survivors.len(),
        (arrivals().into_iter().max().unwrap_or(began) - began).as_secs_f64(),
        (world.traffic(0).bytes_sent - sent) as f64 / bytes as f64
    )
}

pub(crate) fn small(seed: u64, sizes: &[usize], plot: Option<&Path>) -> Fallible {
    println!(
        "| Nodes | Interested | Way | Copies each | Copies to others | Publisher's KB | Median ms | p95 ms | Worst p95 over direct |"
    );
    println!("|---|---|---|---|---|---|---|---|---|");
    let mut costs = Vec::new();
    let mut deaths = Vec::new();
    let mut errors = Vec::new();
    let mut curves = Vec::new();
    let publishers: Vec<_> = (0..PUBLISHERS * ROUNDS).map(|turn| turn % PUBLISHERS).collect();
    for &nodes in sizes {
        simulate(seed, wide_area(), async |world| {
            prepare(world, nodes, PUBLISHERS).await;
            let idle = costs::idle(world).await;
            for (root, share) in [("some", "a tenth"), ("all", "all")] {
                let tallies = compare(world, root, SMALL_BYTES, &publishers).await;
                tallies
                    .iter()
                    .for_each(|(way, tally)| println!("| {nodes} | {share} | {way} | {} |", tally.row()));
                curves = vec![("direct path", tallies[0].1.direct.clone())];
                curves.extend(tallies.into_iter().map(|(way, tally)| (way, tally.delays)));
            }
            let newcomer = compare(world, "all", SMALL_BYTES, &[nodes]).await;
            println!("| {nodes} | all | netx, a node's first | {} |", newcomer[0].1.row());
            errors.push(format!("{nodes} nodes: {}", coordinate_error(world)));
            costs.push(format!("| {nodes} | {} | {idle} |", costs::operations(world, PUBLISHERS).await));
            deaths.push(kill_forwarders(world, SMALL_BYTES, Duration::ZERO).await);
        });
    }
    println!("\n{}\n{}\n\n{DEATHS}\n{}", costs::HEADING, costs.join("\n"), deaths.join("\n"));
    println!("\nCoordinates are off by, at the median and the 90th percentile:\n{}", errors.join("\n"));
    plot.zip(sizes.last()).map_or(Ok(()), |(path, &nodes)| plot::draw(path, nodes, &curves))
}

pub(crate) fn large(seed: u64, sizes: &[usize]) {
    println!(
        "| Nodes | Way | Copies each | Publisher's copies | The last after | Over one upload |\n|---|---|---|---|---|---|"
    );
    let one_upload = Duration::from_secs_f64(LARGE_BYTES as f64 / UPLINK as f64);
    let mut deaths = Vec::new();
    for &nodes in sizes {
        simulate(seed, wide_area(), async |world| {
            prepare(world, nodes, 1).await;
            for (way, tally) in compare(world, "all", LARGE_BYTES, &[0]).await {
                let each = tally.wanted_copies / nodes as f64;
                let last = percentile(&tally.delays, 100);
                let sent = tally.publisher_bytes as f64 / LARGE_BYTES as f64;
                let ratio = last / one_upload.as_secs_f64();
                println!("| {nodes} | {way} | {each:.2} | {sent:.2} | {last:.1} s | {ratio:.1} |");
            }
        });
        deaths.push(simulate(seed, wide_area(), async |world| {
            prepare(world, nodes, 1).await;
            kill_forwarders(world, LARGE_BYTES, one_upload).await
        }));
    }
    println!("\n{DEATHS}\n{}", deaths.join("\n"));
}
