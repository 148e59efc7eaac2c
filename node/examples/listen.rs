//! Joins the overlay of a ticket, and prints its extreme alerts: `cargo run --example listen -- TICKET`

#[tokio::main]
async fn main() -> Result<(), netx::Error> {
    let mut config = netx::Config::default();
    config.join = std::env::args().nth(1).map(|ticket| ticket.parse()).transpose()?;
    let node = netx::Node::open("listener", config).await?;
    let mut alerts = node.subscribe("//info[severity = 'Extreme']").await?;
    loop {
        if let netx::Event::Document(alert) = alerts.next().await? {
            println!("{}", alert.xml);
        }
    }
}
