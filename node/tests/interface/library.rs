//! [`Node`] as a program uses it.

use std::time::Duration;

use netx::{Config, DocumentId, ErrorCode, Event, Node, Publication, Subscription};

use crate::support::{Site, eventually, next_document, soon};

#[tokio::test]
async fn an_unnamed_subscription_lasts_as_long_as_its_reader() {
    let publisher = Site::start().await;
    let subscriber = publisher.neighbour().await;
    let mut events = subscriber.node.subscribe("/r[a > 1]").await.unwrap();

    let latin1: &[u8] = b"<?xml version='1.0' encoding='ISO-8859-1'?><r><a>2</a>\xfc</r>";
    publisher.node.publish("<r><a>1</a></r>").await.unwrap();
    publisher.node.publish(Publication::new(latin1).meta("feed", "north")).await.unwrap();
    let document = next_document(&mut events).await;
    assert_eq!(
        (document.seq, document.id, document.publisher),
        (1, DocumentId::of(latin1), publisher.node.id())
    );
    assert_eq!((&*document.xml, &*document.meta["feed"]), ("<r><a>2</a>ü</r>", "north"));
    assert_eq!(subscriber.node.get(document.id).await.unwrap(), latin1);

    drop(events);
    eventually(async || subscriber.node.subscriptions().unwrap().is_empty()).await;
}

#[tokio::test]
async fn a_named_subscription_resumes_after_a_restart_from_its_last_acknowledgement() {
    let folder = tempfile::tempdir().unwrap();
    let node = Node::open(&folder, Config::default()).await.unwrap();
    assert_eq!(Node::open(&folder, Config::default()).await.unwrap_err().code(), ErrorCode::FolderInUse);
    node.subscribe_as("all", "/*").await.unwrap();
    node.publish_all(vec!["<one/>".into(), "<two/>".into()]).await.unwrap();
    let mut events = node.events("all").await.unwrap();
    node.acknowledge("all", next_document(&mut events).await.seq).await.unwrap();
    assert_eq!(next_document(&mut events).await.xml, "<two/>");

    let id = node.id();
    let clone = node.clone();
    node.stop().await;
    assert_eq!(soon(events.next()).await.unwrap_err().code(), ErrorCode::Stopped);
    assert_eq!(clone.publish("<late/>").await.unwrap_err().code(), ErrorCode::Stopped);
    drop((events, clone));

    let node = Node::open(&folder, Config::default()).await.unwrap();
    assert_eq!(node.id(), id);
    assert_eq!(next_document(&mut node.events("all").await.unwrap()).await.xml, "<two/>");
}

#[tokio::test]
async fn dropping_a_node_frees_its_folder() {
    let folder = tempfile::tempdir().unwrap();
    drop(Node::open(&folder, Config::default()).await.unwrap());
    eventually(async || Node::open(&folder, Config::default()).await.is_ok()).await;
}

#[tokio::test]
async fn a_reader_does_not_carry_on_into_a_new_subscription_of_the_same_name() {
    let site = Site::start().await;
    site.node.subscribe_as("s", "/a").await.unwrap();
    let mut old = site.node.events("s").await.unwrap();
    site.node.unsubscribe("s").await.unwrap();
    site.node.subscribe_as("s", "/b").await.unwrap();
    site.node.publish("<b/>").await.unwrap();
    assert_eq!(next_document(&mut site.node.events("s").await.unwrap()).await.seq, 1);
    assert_eq!(soon(old.next()).await.unwrap_err().code(), ErrorCode::UnknownSubscription);
}

#[tokio::test]
async fn a_replay_is_followed_by_corrections_and_withdrawals() {
    let publisher = Site::start().await;
    let subscriber = publisher.neighbour().await;
    let warning = publisher.node.publish("<alert severity='high'/>").await.unwrap().id;
    let severe = Subscription::new("/alert[@severity = 'high']").since(Duration::MAX);
    let mut events = subscriber.node.subscribe(severe).await.unwrap();
    assert_eq!(next_document(&mut events).await.id, warning);

    let cancellation = Publication::new("<alert severity='none'/>").replaces(warning);
    let cancellation = publisher.node.publish(cancellation).await.unwrap().id;
    assert_eq!(next_document(&mut events).await.replaces, [warning]);
    publisher.node.withdraw(cancellation).await.unwrap();
    assert!(matches!(soon(events.next()).await, Ok(Event::Withdrawn { id, .. }) if id == cancellation));
}
