//! Tickets and overlay keys: as any text, and as sound ones that were changed and given a new checksum.

#![no_main]

use std::sync::LazyLock;

use data_encoding::BASE32_DNSSEC;
use libfuzzer_sys::fuzz_target;
use netx_fuzz::patch;
use netx_schemas::{Contact, Identity, Ticket, Verifier, WIRE_VERSION, membership::OverlayKey};

static INVITER: LazyLock<Identity> = LazyLock::new(|| Identity::from_secret([1; 32]));
static SOUND: LazyLock<Ticket> = LazyLock::new(|| {
    let contact = Contact { id: INVITER.id(), addresses: vec!["127.0.0.1:4470".into()] };
    Ticket::issue(INVITER.id(), &INVITER, None.into(), [2; 32], 100, [contact])
});

fn spell(body: &[u8]) -> String {
    format!(
        "netx{WIRE_VERSION}-{}",
        BASE32_DNSSEC.encode(&[body, &blake3::hash(body).as_bytes()[..4]].concat())
    )
}

fuzz_target!(|input: &[u8]| {
    let sound = SOUND.to_string();
    let mut body = BASE32_DNSSEC.decode(sound.split_once('-').unwrap().1.as_bytes()).unwrap();
    body.truncate(body.len() - 4);
    patch(&mut body, input);
    for text in [String::from_utf8_lossy(input).into(), spell(input), spell(&body)] {
        OverlayKey::parse(&text)
            .into_iter()
            .for_each(|key| assert!(OverlayKey::parse(&key.reveal()).is_some()));
        let Ok(ticket) = text.parse::<Ticket>() else { continue };
        assert_eq!(ticket.to_string().parse().as_ref(), Ok(&ticket));
        // Only the addresses and the overlay's name are outside the inviter's signature.
        assert_eq!((ticket.expires_us(), ticket.contacts()[0].id), (SOUND.expires_us(), INVITER.id()));
        let certificate = ticket.redeem(&Identity::from_secret([3; 32])).admit(&INVITER, 0).unwrap();
        assert!(certificate.is_genuine(&Verifier::default()));
    }
});
