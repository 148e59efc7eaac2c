//! Two nodes in one program: a durable subscription, a correction and a query. `cargo run --example pair`

use netx::{Config, Event, Node, Publication};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = tempfile::tempdir()?;
    let agency = Node::open(folder.path().join("agency"), Config::default()).await?;
    let mut config = Config::default();
    config.join = Some(agency.invite()?.ticket);
    let newsroom = Node::open(folder.path().join("newsroom"), config).await?;

    newsroom.subscribe_as("strong", "/quake[magnitude >= 6]").await?;
    let first = agency.publish("<quake><magnitude>6.4</magnitude></quake>").await?;
    // It no longer matches, and still reaches whoever got the first.
    agency.publish(Publication::new("<quake><magnitude>5.8</magnitude></quake>").replaces(first.id)).await?;

    let mut events = newsroom.events("strong").await?;
    for _ in 0..2 {
        let event = events.next().await?;
        if let Event::Document(quake) = &event {
            println!("{} replaces {:?}", quake.xml, quake.replaces);
        }
        // Until this, the event would come again after a crash.
        newsroom.acknowledge("strong", event.seq()).await?;
    }
    for hit in agency.query("/quake", None, 10).await?.hits {
        println!("stored: {}", String::from_utf8_lossy(&newsroom.get(hit.id).await?));
    }
    newsroom.stop().await;
    agency.stop().await;
    Ok(())
}
