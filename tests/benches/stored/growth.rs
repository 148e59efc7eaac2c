//! From 200,000 documents to 2,000,000, with no ttl.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use netx::Page;
use tokio::runtime::Runtime;

use crate::{
    events::event,
    member::Member,
    overlay::{ALERTS, Overlay, ROLES, megabytes},
    proc::PATIENCE,
};

const STAGES: [u64; 2] = [200_000, 2_000_000];
const QUERIES: u64 = 101;
const PAGE_HITS: usize = 1000;

/// How many hits a query has, over all its pages.
async fn count(client: &reqwest::Client, url: &str, xpath: &str) -> Result<u64> {
    let mut hits = 0;
    let mut after = None;
    loop {
        let request = client.post(format!("{url}/v1/query")).json(&serde_json::json!({ "xpath": xpath }));
        let request = request.query(&[("limit", PAGE_HITS)]).query(&[("after", after)]);
        let page: Page = request.send().await?.error_for_status()?.json().await?;
        ensure!(page.complete, "{xpath} was incomplete");
        hits += page.hits.len() as u64;
        after = page.next;
        if after.is_none() {
            return Ok(hits);
        }
    }
}

async fn timed(client: &reqwest::Client, url: &str, xpath: &str, due: u64) -> Result<Duration> {
    let began = Instant::now();
    let hits = count(client, url, xpath).await?;
    ensure!(hits == due, "{xpath} has {hits} hits, and should have {due}");
    Ok(began.elapsed())
}

/// Each query is new to the nodes, and is asked at a holder.
async fn query(overlay: &mut Overlay, documents: u64) -> Result<()> {
    let client = reqwest::Client::builder().no_proxy().build()?;
    let url = overlay.0[2].url()?;
    let mut times = Vec::new();
    for serial in (0..QUERIES).map(|turn| turn * (documents / QUERIES)) {
        let xpath = format!("/alert[identifier = '{serial}']/info[area/zone = 'Z{}']", ALERTS.zone(serial));
        times.push(timed(&client, &url, &xpath, 1).await?);
    }
    times.sort();
    println!(
        "\nA query with one hit: {:.1?} at the median, {:.1?} at worst",
        times[times.len() / 2],
        times[times.len() - 1]
    );

    let in_zone = (0..documents).filter(|&serial| ALERTS.zone(serial) == 7).count() as u64;
    let tenth = documents / 10;
    for (xpath, due) in [
        ("//zone = 'Z7'".into(), in_zone),
        (format!("//identifier < {}", tenth / 10), tenth / 10),
        (format!("//identifier < {tenth}"), tenth),
    ] {
        let time = timed(&client, &url, &xpath, due).await?;
        println!("Paging through {due} hits: {time:.1?}, {:.1?} a hit", time / due as u32);
    }

    let began = Instant::now();
    overlay.0[0].crash_and_start()?;
    let url = overlay.0[0].url()?;
    let xpath = format!("/alert[identifier = '{}']", documents - 1);
    while !count(&client, &url, &xpath).await.is_ok_and(|hits| hits == 1) {
        ensure!(began.elapsed() < PATIENCE, "no right answer came");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    println!("From kill -9 to the first right and complete answer: {:.2?}", began.elapsed());
    Ok(())
}

pub(crate) fn alerts(shrinking: u64) -> Result<()> {
    let mut overlay = Overlay::start()?;
    overlay.0[1].run(&["sub", "/alert", "--name", "all", "--detach"])?;
    let mut published = 0;
    let mut input_bytes = 0;
    for documents in STAGES.map(|documents| documents / shrinking) {
        let began = Instant::now();
        input_bytes += overlay
            .publish(&["--split", "alert"], (published..documents).map(|serial| ALERTS.alert(serial)))?;
        let rate =
            (documents - std::mem::replace(&mut published, documents)) as f64 / began.elapsed().as_secs_f64();
        let busy = overlay.0.iter().map(Member::resident_bytes).collect::<Result<Vec<_>>>()?;
        overlay.rest();
        println!("\n{documents} alerts, {} MB, at {rate:.0} a second\n", megabytes(input_bytes));
        println!(
            "| | Peak MB | MB while publishing | MB at rest | Disk, KB | Over the input |\n|---|---|---|---|---|---|"
        );
        for ((role, member), busy) in ROLES.iter().zip(&overlay.0).zip(busy) {
            let [busy, resting] = [busy, member.resident_bytes()?].map(megabytes);
            let disk = member.disk_bytes();
            let share = disk as f64 / input_bytes as f64;
            println!(
                "| {role} | {} | {busy} | {resting} | {} | {share:.3} |",
                member.peak_megabytes()?,
                disk / 1000
            );
        }
    }
    Runtime::new()?.block_on(query(&mut overlay, published))?;
    with_words(&overlay, "e7 z7", input_bytes)
}

/// The first search, and the disk once words are indexed too.
fn with_words(overlay: &Overlay, words: &str, input_bytes: u64) -> Result<()> {
    let before = overlay.0[0].disk_bytes();
    let began = Instant::now();
    ensure!(!overlay.0[2].run(&["search", words, "--limit", "10"])?.is_empty(), "the search found nothing");
    let time = began.elapsed();
    let [before, after] = [before, overlay.0[0].disk_bytes()].map(|bytes| bytes as f64 / input_bytes as f64);
    println!(
        "The first search: {time:.1?}. The publisher's disk over the input: {before:.3}, and with words {after:.3}"
    );
    println!("Its peak memory meanwhile: {} MB", overlay.0[0].peak_megabytes()?);
    Ok(())
}

pub(crate) fn events(shrinking: u64) -> Result<()> {
    let overlay = Overlay::start()?;
    let documents = STAGES[0] / shrinking;
    let input_bytes = overlay.publish(&["--split", "Event"], (0..documents).map(event))?;
    overlay.rest();
    println!("\n{documents} Windows events, {} MB", megabytes(input_bytes));
    with_words(&overlay, "mimikatz", input_bytes)
}
