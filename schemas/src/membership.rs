//! Who belongs to an overlay, how that is passed on, and what two nodes say on connecting.

use std::{fmt, str::FromStr};

use data_encoding::BASE32_DNSSEC;
use serde::{Deserialize, Serialize};

use crate::{Identity, NodeId, Signable, Signed, Verifier, WIRE_VERSION, decode, encode};

/// An invitation adds two links, so this allows 127 generations below the founder.
const LINKS_MAX: usize = 256;

const TICKET_PREFIX: &str = "netx";
const CHECKSUM_BYTES: usize = 4;

/// Its author vouches for `subject`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Certificate {
    subject: NodeId,
}

impl Signable for Certificate {
    const DOMAIN: &'static str = "certificate";
}

/// Certificates that lead from an overlay's key to a member's, each signed by the subject of the one before.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Chain {
    first: Signed<Certificate>,
    rest: Vec<Signed<Certificate>>,
}

/// Why a [`Chain`] proves nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum ChainError {
    /// It starts at another key.
    #[error("the certificate chain belongs to another overlay")]
    OtherOverlay,
    /// It has too many links.
    #[error("the certificate chain is past the limit of {LINKS_MAX} links; ask an earlier member to invite")]
    TooLong,
    /// A link is forged or missing, or the last names somebody else.
    #[error("the certificate chain does not lead to the key that showed it")]
    Broken,
}

impl Chain {
    /// The chain of a member that the overlay's own key vouches for.
    pub fn found(overlay: &Identity, subject: NodeId) -> Self {
        Self { first: Signed::new(overlay, Certificate { subject }), rest: Vec::new() }
    }

    /// This chain, which leads to `holder`, carried on to `subject`.
    pub fn extended(&self, holder: &Identity, subject: NodeId) -> Self {
        let mut chain = self.clone();
        chain.rest.push(Signed::new(holder, Certificate { subject }));
        chain
    }

    /// The public key of the overlay that this chain claims to start at.
    pub fn overlay(&self) -> NodeId {
        self.first.author
    }

    /// Checks that the chain leads from `overlay` to `subject`.
    pub fn verify(&self, overlay: NodeId, subject: NodeId, verifier: &Verifier) -> Result<(), ChainError> {
        if self.overlay() != overlay {
            return Err(ChainError::OtherOverlay);
        }
        if self.rest.len() >= LINKS_MAX {
            return Err(ChainError::TooLong);
        }
        let end = [&self.first].into_iter().chain(&self.rest).try_fold(overlay, |issuer, link| {
            (link.author == issuer && verifier.verify(link)).then_some(link.content.subject)
        });
        if end == Some(subject) { Ok(()) } else { Err(ChainError::Broken) }
    }
}

/// A member, and where to try it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Contact {
    /// Who must answer.
    pub id: NodeId,
    /// Each as `HOST:PORT`.
    pub addresses: Vec<String>,
}

/// What a node shows on connecting, after its [`WIRE_VERSION`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hello {
    /// Proof that it is a member.
    pub chain: Chain,
    /// Its name for people.
    pub label: Option<String>,
    /// Where it can be dialled, each as `HOST:PORT`.
    pub addresses: Vec<String>,
    /// Drawn anew at each start, to tell a restart from a second connection.
    pub boot: u64,
    /// The largest message that it takes.
    pub message_bytes_max: u32,
}

/// An invitation to an overlay. Whoever has it can join, so it is a secret.
///
/// As text it is one word of lower-case letters, digits and a hyphen.
#[derive(Clone, PartialEq, Eq)]
pub struct Ticket(Invitation);

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Invitation {
    /// The throw-away key that the chain leads to.
    secret: [u8; 32],
    chain: Chain,
    contacts: Vec<Contact>,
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
    /// It would not get its holder admitted.
    #[error("the ticket is not valid: {0}")]
    Chain(#[from] ChainError),
}

impl Ticket {
    /// An invitation from the member that `chain` leads to. `secret` is 32 random bytes.
    pub fn issue(inviter: &Identity, chain: &Chain, secret: [u8; 32], contacts: Vec<Contact>) -> Self {
        let chain = chain.extended(inviter, Identity::from_secret(secret).id());
        Self(Invitation { secret, chain, contacts })
    }

    /// The chain that makes `newcomer` a member.
    pub fn redeem(&self, newcomer: NodeId) -> Result<Chain, ChainError> {
        let chain = self.0.chain.extended(&Identity::from_secret(self.0.secret), newcomer);
        chain.verify(self.overlay(), newcomer, &Verifier::default())?;
        Ok(chain)
    }

    /// The public key of the overlay that it invites to.
    pub fn overlay(&self) -> NodeId {
        self.0.chain.overlay()
    }

    /// The inviter, and then a few other members.
    pub fn contacts(&self) -> &[Contact] {
        &self.0.contacts
    }
}

fn checksum(bytes: &[u8]) -> [u8; CHECKSUM_BYTES] {
    let hash = blake3::hash(bytes);
    std::array::from_fn(|i| hash.as_bytes()[i])
}

impl fmt::Display for Ticket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let body = encode(&self.0);
        let text = BASE32_DNSSEC.encode(&[&body[..], &checksum(&body)].concat());
        write!(f, "{TICKET_PREFIX}{WIRE_VERSION}-{text}")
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
        // Mail wraps long lines, and editors put a byte order mark before a saved one.
        let text: String = text.trim_start_matches('\u{feff}').split_whitespace().collect();
        let parts = text.strip_prefix(TICKET_PREFIX).and_then(|rest| rest.split_once('-'));
        let (version, text) = parts.ok_or(TicketError::NotATicket)?;
        match version.parse().map_err(|_| TicketError::NotATicket)? {
            WIRE_VERSION => {}
            other => return Err(TicketError::Version(other)),
        }
        let bytes = BASE32_DNSSEC.decode(text.as_bytes()).map_err(|_| TicketError::Damaged)?;
        let intact = bytes.split_last_chunk().filter(|(body, sum)| checksum(body) == **sum);
        let ticket = Self(intact.and_then(|(body, _)| decode(body).ok()).ok_or(TicketError::Damaged)?);
        let holder = Identity::from_secret(ticket.0.secret).id();
        ticket.0.chain.verify(ticket.overlay(), holder, &Verifier::default())?;
        Ok(ticket)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(n: u8) -> Identity {
        Identity::from_secret([n; 32])
    }

    fn ticket() -> Ticket {
        let contacts = vec![Contact { id: key(1).id(), addresses: vec!["127.0.0.1:4470".into()] }];
        Ticket::issue(&key(1), &Chain::found(&key(0), key(1).id()), [2; 32], contacts)
    }

    #[test]
    fn a_chain_admits_only_its_subject_to_its_overlay() {
        let check = |chain: &Chain, overlay, subject| {
            chain.verify(key(overlay).id(), key(subject).id(), &Verifier::default())
        };
        let chain = ticket().redeem(key(3).id()).unwrap();
        assert_eq!(check(&chain, 0, 3), Ok(()));
        assert_eq!(check(&chain, 9, 3), Err(ChainError::OtherOverlay));
        assert_eq!(check(&chain, 0, 4), Err(ChainError::Broken));
        assert_eq!(check(&chain.extended(&key(4), key(4).id()), 0, 4), Err(ChainError::Broken));
        let mut altered = chain.clone();
        altered.rest[1].content.subject = key(4).id();
        assert_eq!(check(&altered, 0, 4), Err(ChainError::Broken));

        let mut long = chain.extended(&key(3), key(3).id());
        long.rest.resize(LINKS_MAX - 1, long.rest[2].clone());
        assert_eq!(check(&long, 0, 3), Ok(()));
        assert_eq!(check(&long.extended(&key(3), key(4).id()), 0, 4), Err(ChainError::TooLong));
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
        assert_eq!(rekeyed.to_string().parse::<Ticket>(), Err(ChainError::Broken.into()));
    }
}
