//! The sources and the citation rules in `netx.toml`.

use std::fs;

use netx::{Event, Receipt};

use crate::support::{Member, eventually};

#[test]
fn a_node_runs_its_sources_and_its_own_rules() {
    let mut hub = Member::new(None);
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let settings = format!(
        "[[source]]\nname = 'desk'\nwatch = 'drop'\n\
         [[source]]\nname = 'away'\nfeed = 'http://{}/sesame'\n\
         [[citation]]\nname = 'orders'\ndocuments = '/order'\nkey = '/order/@id'\ncites = '/order/@amends'\n\
         [[citation]]\nname = 'voevent'\n",
        closed.local_addr().unwrap()
    );
    let home = hub.home().to_owned();
    fs::write(home.join("hub.toml"), settings).unwrap();
    fs::create_dir(home.join("drop")).unwrap();
    hub.start(&["--config", "hub.toml"]);
    hub.netx::<Event>(&["sub", "--name", "s", "--detach", "/*/urgent"]);
    let next = || match hub.netx(&["sub", "--name", "s", "--count", "1", "--timeout", "1m"]).remove(0) {
        Event::Document(document) => document,
        other => panic!("{other:?}"),
    };
    fs::write(home.join("drop/1.xml"), "<order id='1'><urgent/></order>").unwrap();
    let order = next();
    fs::write(home.join("a.xml"), "<VOEvent ivorn='a'><urgent/></VOEvent>").unwrap();
    fs::write(
        home.join("b.xml"),
        "<VOEvent ivorn='b'><Citations><EventIVORN cite='retraction'>a</EventIVORN></Citations></VOEvent>",
    )
    .unwrap();
    let matched = hub.netx::<Receipt>(&["pub", "a.xml", "b.xml"]).into_iter().map(|it| it.matched);
    assert_eq!(Vec::from_iter(matched), [1, 0]);
    next();
    fs::write(home.join("drop/2.xml"), "<order id='2' amends='1'/>").unwrap();
    assert_eq!(next().replaces, [order.id]);

    eventually(
        "one source has succeeded and one has failed",
        || matches!(&hub.status().sources[..], [desk, away] if desk.last_success.is_some() && away.is_failing()),
    );
    assert!(hub.http("/metrics").contains("netx_source_failing{source=\"away\"} 1"));
    assert!(hub.log().contains("away") && !hub.log().contains("sesame"));
}
