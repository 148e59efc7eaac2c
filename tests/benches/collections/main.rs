//! Indexing and searching a collection with real nodes, beside plain tantivy on the same records.
//!
//! `./bench collections [RECORDS...]`. It reads Linux's `/proc`.

mod dump;
#[path = "../common/member.rs"]
#[expect(dead_code, reason = "another benchmark uses the rest")]
mod member;
mod plain;
#[path = "../common/proc.rs"]
mod proc;

use std::{
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use netx::{Config, Node, Search};

use crate::member::Member;

/// As in the `netx` command. tantivy has it too.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const HITS: usize = 10;

fn main() -> Result<()> {
    let mut sizes: Vec<usize> = std::env::args().filter_map(|argument| argument.parse().ok()).collect();
    if sizes.is_empty() {
        sizes = vec![100_000, 1_000_000];
    }
    for records in sizes {
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
        let dump = folder.path().join("dump.xml");
        println!("\n{records} records, {} MB", dump::write(&dump, records)? / 1_000_000);
        let began = Instant::now();
        let cpu = own_cpu()?.0;
        let index = plain::index(&dump, folder.path())?;
        let time = began.elapsed();
        let cpu = own_cpu()?.0 - cpu;
        println!("{:22}{:>8}{:>8}{:>11}{:>24}", "", "time", "CPU", "x tantivy", "peak MB: owner, workers");
        println!("{:22}{time:>8.1?}{cpu:>8.1?}", "tantivy");
        for workers in 0..=2 {
            let members = index_with(workers, &dump, cpu)?;
            if workers == 2 {
                tokio::runtime::Runtime::new()?.block_on(search(&members[0], &index, folder.path()))?;
            }
        }
    }
    Ok(())
}

/// This process's time, and that of the commands that it has run.
fn own_cpu() -> Result<(Duration, Duration)> {
    proc::cpu("/proc/self".as_ref())
}

/// The CPU is that of the command and of every node.
fn index_with(workers: usize, dump: &Path, plain: Duration) -> Result<Vec<Member>> {
    let mut members = vec![Member::start(&[])?];
    for _ in 0..workers {
        members.push(Member::start(&["--worker", "--join", members[0].run(&["invite"])?.trim()])?);
    }
    let used = || members.iter().map(Member::cpu).chain([own_cpu().map(|it| it.1)]).sum::<Result<Duration>>();
    let began = Instant::now();
    let before = used()?;
    members[0].run(&["collection", "add", "c", &dump.to_string_lossy(), "--split", "article"])?;
    let time = began.elapsed();
    // Flushing and compaction count too.
    std::thread::sleep(Duration::from_secs(2));
    let cpu = used()? - before;
    let peaks = members.iter().map(Member::peak_megabytes).collect::<Result<Vec<_>>>()?;
    let name = format!("netx, {workers} workers");
    let ratio = cpu.div_duration_f64(plain);
    println!("{name:22}{time:>8.1?}{cpu:>8.1?}{ratio:>11.2}{:>24}", format!("{peaks:?}"));
    Ok(members)
}

async fn search(owner: &Member, index: &tantivy::Index, folder: &Path) -> Result<()> {
    let speck = folder.join("speck.xml");
    std::fs::write(&speck, "<speck/>")?;
    owner.run(&["collection", "add", "speck", &speck.to_string_lossy()])?;
    let mut config = Config::default();
    config.join = Some(owner.run(&["invite"])?.parse()?);
    let node = Node::open(folder.join("searcher"), config).await?;
    let plain = plain::Searcher::new(index)?;
    let ask = async |collection: &str, query: &str| {
        let page = node.search(Search::new(query).collection(collection), None, HITS).await?;
        ensure!(page.complete, "a search was incomplete");
        Ok(page.hits.len())
    };
    println!(
        "{:22}{:>10}{:>10}{:>12}{:>10}{:>10}{:>16}",
        "median search", "tantivy", "fetched", "x tantivy", "remote", "2 trips", "x tantivy+trips"
    );
    let mut rows = Vec::new();
    for (name, queries) in dump::queries() {
        for query in &queries {
            ensure!(ask("c", query).await? == plain.search(query, HITS)?, "the two disagree on {query:?}");
        }
        let tantivy = median(&queries, async |query| plain.search(query, HITS)).await?;
        let trips = median(&queries, async |query| ask("speck", query).await).await?;
        rows.push((
            name,
            tantivy,
            median(&queries, async |query| ask("c", query).await).await?,
            trips,
            queries,
        ));
    }
    node.collection_fetch("c").await?;
    for (name, tantivy, remote, trips, queries) in rows {
        median(&queries, async |query| ask("c", query).await).await?;
        let fetched = median(&queries, async |query| ask("c", query).await).await?;
        let near = fetched.div_duration_f64(tantivy);
        let far = remote.div_duration_f64(tantivy + trips);
        println!(
            "{name:22}{tantivy:>10.2?}{fetched:>10.2?}{near:>12.2}{remote:>10.2?}{trips:>10.2?}{far:>16.2}"
        );
    }
    node.stop().await;
    Ok(())
}

async fn median(queries: &[String], ask: impl AsyncFn(&str) -> Result<usize>) -> Result<Duration> {
    let mut times = Vec::new();
    for query in queries {
        let began = Instant::now();
        ask(query).await?;
        times.push(began.elapsed());
    }
    times.sort();
    Ok(times[times.len() / 2])
}
