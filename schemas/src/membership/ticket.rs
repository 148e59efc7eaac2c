//! The two secrets that people handle as text: tickets, and the overlay's key.

use std::{fmt, str::FromStr};

use data_encoding::BASE32_DNSSEC;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{
    Application, Basis, Contact,
    certificate::{DOORKEEPERS_MAX, Grant},
};
use crate::{Identity, NodeId, Signed, Verifier, WIRE_VERSION, decode, encode};

const TICKET_PREFIX: &str = "netx";
const KEY_PREFIX: &str = "netx-overlay-key-";
const CHECKSUM_BYTES: usize = 4;

/// An invitation to an overlay. Whoever has it can join until it expires, so it is a secret.
///
/// As text it is one word of lower-case letters, digits and a hyphen.
#[derive(Clone, PartialEq, Eq)]
pub struct Ticket(Invitation);

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Invitation {
    /// The throw-away key that the grant names.
    secret: [u8; 32],
    overlay: NodeId,
    grant: Signed<Grant>,
    /// Of each doorkeeper.
    addresses: Vec<Vec<String>>,
}

/// Text that is not a usable [`Ticket`]. No message quotes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TicketError {
    /// It does not begin as a ticket does.
    #[error("this is not a ticket: `netx invite` prints one, which begins with `netx{WIRE_VERSION}-`")]
    NotATicket,
    /// Another version of netx wrote it.
    #[error("the ticket is for wire version {0}, and this netx speaks version {WIRE_VERSION}")]
    Version(u32),
    /// It fails its checksum.
    #[error("the ticket is cut short or mistyped")]
    Damaged,
    /// It is not what its inviter signed.
    #[error("the ticket is not valid: it was changed after it was issued")]
    Altered,
}

impl Ticket {
    /// An invitation.
    ///
    /// `secret` is 32 random bytes. The first four `contacts` can admit the newcomer.
    pub fn issue(
        overlay: NodeId,
        inviter: &Identity,
        basis: Basis,
        secret: [u8; 32],
        expires_us: u64,
        contacts: impl IntoIterator<Item = Contact>,
    ) -> Self {
        let named = contacts.into_iter().take(DOORKEEPERS_MAX);
        let (doorkeepers, addresses) = named.map(|contact| (contact.id, contact.addresses)).unzip();
        let grant = Grant { basis, ticket: Identity::from_secret(secret).id(), expires_us, doorkeepers };
        Self(Invitation { secret, overlay, grant: Signed::new(inviter, grant), addresses })
    }

    /// What `newcomer` shows to be admitted.
    pub fn redeem(&self, newcomer: &Identity) -> Application {
        Application::new(self.0.grant.clone(), &Identity::from_secret(self.0.secret), newcomer)
    }

    /// The public key of the overlay that it invites to.
    pub fn overlay(&self) -> NodeId {
        self.0.overlay
    }

    /// When it stops admitting, in microseconds since 1970.
    pub fn expires_us(&self) -> u64 {
        self.0.grant.content.expires_us
    }

    /// The node that made it, and then a few other members.
    pub fn contacts(&self) -> Vec<Contact> {
        let named = self.0.grant.content.doorkeepers.iter().zip(&self.0.addresses);
        named.map(|(&id, addresses)| Contact { id, addresses: addresses.clone() }).collect()
    }
}

fn checksum(bytes: &[u8]) -> [u8; CHECKSUM_BYTES] {
    let hash = blake3::hash(bytes);
    std::array::from_fn(|i| hash.as_bytes()[i])
}

fn spell(value: &impl Serialize) -> String {
    let body = encode(value);
    BASE32_DNSSEC.encode(&[&body[..], &checksum(&body)].concat())
}

fn read<T: DeserializeOwned>(text: &str) -> Option<T> {
    let bytes = BASE32_DNSSEC.decode(text.as_bytes()).ok()?;
    let (body, _) = bytes.split_last_chunk().filter(|(body, sum)| checksum(body) == **sum)?;
    decode(body).ok()
}

/// Mail wraps long lines, and editors put a byte order mark before a saved one.
fn tidy(text: &str) -> String {
    text.trim_start_matches('\u{feff}').split_whitespace().collect()
}

impl fmt::Display for Ticket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{TICKET_PREFIX}{WIRE_VERSION}-{}", spell(&self.0))
    }
}

impl fmt::Debug for Ticket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Ticket");
        fields.field("overlay", &self.overlay()).field("contacts", &self.contacts()).finish_non_exhaustive()
    }
}

impl FromStr for Ticket {
    type Err = TicketError;

    fn from_str(text: &str) -> Result<Self, TicketError> {
        let text = tidy(text);
        let parts = text.strip_prefix(TICKET_PREFIX).and_then(|rest| rest.split_once('-'));
        let (version, text) = parts.ok_or(TicketError::NotATicket)?;
        match version.parse().map_err(|_| TicketError::NotATicket)? {
            WIRE_VERSION => {}
            other => return Err(TicketError::Version(other)),
        }
        let invitation: Invitation = read(text).ok_or(TicketError::Damaged)?;
        let Invitation { secret, grant, addresses, .. } = &invitation;
        let is_whole = grant.content.ticket == Identity::from_secret(*secret).id()
            && (1..=DOORKEEPERS_MAX).contains(&addresses.len())
            && grant.content.doorkeepers.len() == addresses.len()
            && Verifier::default().verify(grant);
        if is_whole { Ok(Self(invitation)) } else { Err(TicketError::Altered) }
    }
}

/// The secret key of an overlay, which is above every member. Only [`OverlayKey::reveal`] shows it.
#[derive(Clone, Debug)]
pub struct OverlayKey(pub Identity);

impl OverlayKey {
    /// The key as one word.
    pub fn reveal(&self) -> String {
        format!("{KEY_PREFIX}{}", spell(&self.0.secret()))
    }

    /// The key that [`OverlayKey::reveal`] spelled.
    pub fn parse(text: &str) -> Option<Self> {
        read(tidy(text).strip_prefix(KEY_PREFIX)?).map(|secret| Self(Identity::from_secret(secret)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ticket() -> Ticket {
        let inviter = Identity::from_secret([1; 32]);
        let contact = Contact { id: inviter.id(), addresses: vec!["127.0.0.1:4470".into()] };
        Ticket::issue(inviter.id(), &inviter, Basis::Key, [2; 32], 100, [contact])
    }

    #[test]
    fn a_ticket_survives_being_pasted() {
        let text = ticket().to_string();
        assert!(text.bytes().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == b'-'));
        let (head, tail) = text.split_at(70);
        assert_eq!(format!("\u{feff} {head}\r\n{tail}\n").parse(), Ok(ticket()));
        assert!(!format!("{:?}", ticket()).contains("2, 2"));
    }

    #[test]
    fn a_bad_ticket_names_its_fault() {
        let text = ticket().to_string();
        assert_eq!("127.0.0.1:4470".parse::<Ticket>(), Err(TicketError::NotATicket));
        assert_eq!("netx99-abc".parse::<Ticket>(), Err(TicketError::Version(99)));
        for end in 6..text.len() {
            assert_eq!(text[..end].parse::<Ticket>(), Err(TicketError::Damaged));
        }
        let rekeyed = Ticket(Invitation { secret: [7; 32], ..ticket().0 });
        let mut prolonged = ticket();
        prolonged.0.grant.content.expires_us += 1;
        for altered in [rekeyed, prolonged] {
            assert_eq!(altered.to_string().parse::<Ticket>(), Err(TicketError::Altered));
        }
    }

    #[test]
    fn an_overlay_key_is_read_back_and_is_no_ticket() {
        let key = OverlayKey(Identity::from_secret([9; 32]));
        let text = key.reveal();
        assert_eq!(OverlayKey::parse(&format!("{text}\n")).unwrap().0.id(), key.0.id());
        assert!(OverlayKey::parse(&text[..text.len() - 1]).is_none());
        assert_eq!(text.parse::<Ticket>(), Err(TicketError::NotATicket));
    }
}
