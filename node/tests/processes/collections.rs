//! A collection survives `kill -9` of a worker and of its owner.

use std::fs;

use netx::{Collection, Hit};
use serde_json::Value;

use crate::support::{Member, await_connected, eventually, overlay};

const PARTS: usize = 3;
const RECORDS_A_PART: usize = 1500;

fn write_dump(member: &Member, name: &str, numbers: std::ops::Range<usize>) {
    let record =
        |n: usize| format!("<paper><n>{n}</n><title>w{} {}</title></paper>", n % 50, "ash ".repeat(n % 7));
    fs::write(member.home().join(name), numbers.map(record).collect::<String>()).unwrap();
}

fn listed(member: &Member) -> Option<Collection> {
    member.netx::<Collection>(&["collection", "list"]).pop()
}

#[test]
fn results_equal_a_single_index_after_a_worker_is_killed_mid_part() {
    let [single] = overlay(&[]);
    write_dump(&single, "all.xml", 0..PARTS * RECORDS_A_PART);
    single.netx::<Value>(&["collection", "add", "c", "all.xml", "--split", "paper"]);

    let [mut owner, reader] = overlay(&[]);
    let mut doomed = Member::new(None);
    let mut heir = Member::new(None);
    doomed.join(&owner, &["--worker"]);
    await_connected(&[&owner, &reader, &doomed]);
    let add = |owner: &Member, part: usize| {
        write_dump(owner, "all.xml", 0..(part + 1) * RECORDS_A_PART);
        let added: Value =
            owner.netx(&["collection", "add", "c", "all.xml", "--split", "paper", "--detach"]).remove(0);
        assert_eq!([&added["added"], &added["known"]], [RECORDS_A_PART, part * RECORDS_A_PART]);
    };
    add(&owner, 0);
    eventually("the worker has a part", || {
        listed(&owner).is_some_and(|it| it.holders.contains_key(&doomed.id()))
    });
    let taken = || doomed.log().matches("indexing a segment").count();
    let before = taken();
    std::thread::scope(|scope| {
        scope.spawn(|| add(&owner, 1));
        // Indexing takes less time than `eventually` sleeps.
        while taken() == before && listed(&owner).unwrap().documents_indexed < 2 * RECORDS_A_PART as u64 {}
        doomed.signal("STOP");
    });
    doomed.kill();
    // Its port is held for it, so nothing shows that it is not running.
    owner.netx::<Value>(&["revoke", &doomed.id().to_string()]);
    heir.join(&owner, &["--worker"]);
    owner.kill();
    owner.start(&[]);
    add(&owner, 2);

    let all = (PARTS * RECORDS_A_PART) as u64;
    eventually("all is indexed", || listed(&reader).is_some_and(|it| it.documents_indexed == all));
    for question in [["search", "w7 OR (w8 ash)"], ["query", "/paper[n mod 100 = 1]"]] {
        let [found, due] = [&reader, &single].map(|member| {
            let hits = member.netx::<Hit>(&[&question[..], &["--collection", "c"]].concat());
            Vec::from_iter(hits.into_iter().map(|hit| (hit.id, hit.score)))
        });
        assert!(found.len() >= 45 && found == due, "{question:?}: {} against {}", found.len(), due.len());
    }
}
