//! Ten minutes of publishing at full speed with a ttl, to a subscriber that reads it all.

use std::{
    process::Stdio,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;

use crate::overlay::{ALERTS, Overlay, ROLES, megabytes};

const MINUTES: u32 = 10;
const MINUTES_AFTER: u32 = 2;

pub(crate) fn run(shrinking: u64) -> Result<()> {
    let minute = Duration::from_secs(60 / shrinking);
    let ttl = format!("{}s", 30 / shrinking);
    let overlay = Overlay::start()?;
    overlay.0[1].run(&["sub", "/alert", "--name", "all", "--detach"])?;
    let mut reader = overlay.0[1].command(&["sub", "--name", "all"]).stdout(Stdio::null()).spawn()?;
    let published = AtomicU64::new(0);
    let began = Instant::now();
    println!("\nPublishing with a ttl of {ttl}: MB of memory / MB of disk\n");
    println!("| Seconds | Documents | {} |\n|---|---|---|---|---|---|", ROLES.join(" | "));
    let outcome = thread::scope(|scope| {
        let alerts = std::iter::repeat_with(|| ALERTS.alert(published.fetch_add(1, Relaxed)));
        let alerts = alerts.take_while(|_| began.elapsed() < minute * MINUTES);
        let publishing = scope.spawn(|| overlay.publish(&["--split", "alert", "--ttl", &ttl], alerts));
        for due in (1..=MINUTES + MINUTES_AFTER).map(|minutes| minute * minutes) {
            thread::sleep(due.saturating_sub(began.elapsed()));
            let cells = overlay
                .0
                .iter()
                .map(|it| Ok([it.resident_bytes()?, it.disk_bytes()].map(megabytes).join(" / ")));
            let cells = cells.collect::<Result<Vec<_>>>()?.join(" | ");
            println!("| {} | {} | {cells} |", due.as_secs(), published.load(Relaxed));
        }
        publishing.join().expect("it does not panic").map(drop)
    });
    reader.kill()?;
    reader.wait()?;
    outcome
}
