//! An analyst's questions about Windows events, beside BaseX and checked against its answers.
//!
//! `./bench answers [EVENTS]`. It reads Linux's `/proc`.

mod basex;
#[path = "../common/events.rs"]
mod events;
#[path = "../common/member.rs"]
#[expect(dead_code, reason = "another benchmark uses the rest")]
mod member;
#[path = "../common/proc.rs"]
mod proc;

use std::{
    fs::File,
    io::{BufWriter, Write},
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use serde_json::json;

use crate::member::Member;

/// One kind of question. In each text, `$1` stands for each of the constants in turn.
struct Kind {
    name: &'static str,
    constants: [&'static str; 3],
    xpath: &'static str,
    /// The route and its query string.
    options: &'static str,
    /// It gives the lines of the same CSV.
    xquery: &'static str,
}

const KINDS: [Kind; 5] = [
    Kind {
        name: "Selective query",
        constants: ["user1500", "user1700", "user1900"],
        xpath: "/Event[EventData/Data[@Name = 'TargetUserName'] = '$1']",
        options: "query?sort=number(//EventRecordID)&select=//EventRecordID&limit=10000",
        xquery: "/Events/Event[EventData/Data[@Name = 'TargetUserName'] = '$1']/System/EventRecordID/string()",
    },
    Kind {
        name: "Newest 20",
        constants: ["4625", "11", "1"],
        xpath: "/Event[System/EventID = $1]",
        options: "query?sort=//@SystemTime&desc=true&limit=20&select=//Computer",
        xquery: "(for $e in /Events/Event[System/EventID = '$1'] order by $e/System/TimeCreated/@SystemTime descending \
                 return $e/System/Computer/string())[position() <= 20]",
    },
    Kind {
        name: "Count",
        constants: ["4625", "4688", "4624"],
        xpath: "/Event[System/EventID = $1]",
        options: "query/count?",
        xquery: "count(/Events/Event[System/EventID = '$1'])",
    },
    Kind {
        name: "Group by",
        constants: ["Computer", "EventID", "Channel"],
        xpath: "/Event",
        options: "query/count?group_by=//$1",
        xquery: "for $e in /Events/Event group by $v := string($e/System/$1) order by count($e) descending, $v \
                 return concat($v, ',', count($e))",
    },
    Kind {
        name: "contains() scan",
        constants: ["mimikatz", "tool123", "group49"],
        xpath: "/Event[EventData/Data[contains(., '$1')]]",
        options: "query/count?",
        xquery: "count(/Events/Event[EventData/Data[contains(., '$1')]])",
    },
];

/// The rows of an answer, and the time from the request to its last byte.
async fn ask(
    http: &reqwest::Client,
    url: &str,
    kind: &Kind,
    constant: &str,
) -> Result<(Vec<String>, Duration)> {
    let request =
        http.post(format!("{url}/v1/{}", kind.options.replace("$1", constant))).query(&[("csv", true)]);
    let began = Instant::now();
    let reply = request
        .json(&json!({ "xpath": kind.xpath.replace("$1", constant) }))
        .send()
        .await?
        .error_for_status()?;
    ensure!(reply.headers()["netx-complete"] == "true", "an answer was incomplete");
    let text = reply.text().await?;
    Ok((text.lines().skip(1).map(Into::into).collect(), began.elapsed()))
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let count = std::env::args().find_map(|argument| argument.parse().ok()).unwrap_or(1_000_000);
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let dump = folder.path().join("events.xml");
    let mut file = BufWriter::new(File::create(&dump)?);
    writeln!(file, "<Events>")?;
    (0..count).try_for_each(|serial| writeln!(file, "{}", events::event(serial)))?;
    writeln!(file, "</Events>")?;
    file.flush()?;
    println!("\n{count} events, {} MB\n", dump.metadata()?.len() / 1_000_000);

    let (their_time, their_bytes) = basex::load(folder.path(), &dump)?;
    let queries = KINDS.iter().flat_map(|kind| kind.constants.map(|it| kind.xquery.replace("$1", it)));
    let theirs = basex::ask(folder.path(), &Vec::from_iter(queries))?;

    let member = Member::start(&[])?;
    let began = Instant::now();
    member.run(&["collection", "add", "events", &dump.to_string_lossy(), "--split", "Event"])?;
    let time = began.elapsed();
    let bytes = member.disk_bytes();
    println!(
        "| | BaseX | netx, first | x BaseX's speed | netx, again | x BaseX's speed |\n|---|--:|--:|--:|--:|--:|"
    );
    println!("| Loading | {their_time:.1?} | {time:.1?} | {:.2} | | |", their_time.div_duration_f64(time));

    let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?;
    for (kind, theirs) in KINDS.iter().zip(theirs.chunks(3)) {
        let [mut basex, mut first, mut again] = [Duration::ZERO; 3];
        for (constant, (expected, their_time)) in kind.constants.iter().zip(theirs) {
            basex += *their_time / 3;
            for sum in [&mut first, &mut again] {
                let (rows, time) = ask(&http, &member.url()?, kind, constant).await?;
                ensure!(
                    rows == *expected,
                    "{} for {constant}: {rows:?}, and BaseX has {expected:?}",
                    kind.name
                );
                *sum += time / 3;
            }
        }
        let [cold, warm] = [first, again].map(|time| basex.div_duration_f64(time));
        println!("| {} | {basex:.1?} | {first:.1?} | {cold:.2} | {again:.1?} | {warm:.1} |", kind.name);
    }
    println!(
        "\nDisk: {} MB, which is {:.2} of BaseX's {} MB",
        bytes / 1_000_000,
        bytes as f64 / their_bytes as f64,
        their_bytes / 1_000_000
    );
    println!("Peak memory of the node: {} MB", member.peak_megabytes()?);
    Ok(())
}
