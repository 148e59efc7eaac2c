//! The address book: the members met most recently, kept across restarts.

use std::{
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
};

use netx_schemas::{Contact, NodeId, Ticket};
use netx_store::{Store, StoreError};
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::{
    State,
    address::{self, ADDRESSES_MAX},
    credentials::Credentials,
};

const CONTACTS_MAX: usize = 256;
const ROW: &str = "address book";

pub(crate) struct AddressBook {
    /// The most recently met comes first.
    contacts: Mutex<Vec<Contact>>,
    changed: Notify,
}

impl AddressBook {
    /// The stored address book, with a ticket's addresses added.
    pub(crate) fn load(
        store: &dyn Store,
        own: &Credentials,
        ticket: Option<&Ticket>,
    ) -> Result<Self, StoreError> {
        let stored: Option<Vec<Contact>> = crate::load(store, ROW)?;
        let bootstrap_contacts = if stored.is_none() { own.bootstrap_contacts() } else { Vec::new() };
        let address_book = Self { contacts: Mutex::new(stored.unwrap_or_default()), changed: Notify::new() };
        let told = ticket.map(Ticket::contacts).unwrap_or_default().into_iter().chain(bootstrap_contacts);
        for contact in told.rev().filter(|contact| contact.id != own.identity.id()) {
            let mut addresses = address_book.addresses(contact.id);
            addresses.retain(|known| !contact.addresses.contains(known));
            addresses.splice(..0, contact.addresses.iter().filter(|text| address::is_valid(text)).cloned());
            addresses.truncate(ADDRESSES_MAX);
            address_book.note(Contact { id: contact.id, addresses });
        }
        Ok(address_book)
    }

    /// Puts a member first, in place of what was known of it. One with no address is left out.
    pub(crate) fn note(&self, contact: Contact) {
        let mut contacts = self.contacts.lock();
        if contact.addresses.is_empty() {
            contacts.extract_if(.., |known| known.id == contact.id).for_each(|_| self.changed.notify_one());
            return;
        }
        if !contacts.contains(&contact) {
            self.changed.notify_one();
        }
        contacts.retain(|known| known.id != contact.id);
        contacts.insert(0, contact);
        contacts.truncate(CONTACTS_MAX);
    }

    pub(crate) fn contacts(&self) -> Vec<Contact> {
        self.contacts.lock().clone()
    }

    pub(crate) fn addresses(&self, id: NodeId) -> Vec<String> {
        let contacts = self.contacts.lock();
        contacts.iter().find(|known| known.id == id).map(|known| known.addresses.clone()).unwrap_or_default()
    }

    /// Every interface, in the family that the members are dialled in.
    pub(crate) fn any_interface(&self) -> IpAddr {
        let is_v6 = |text: &String| text.parse().is_ok_and(|address: SocketAddr| address.is_ipv6());
        match self.contacts.lock().iter().flat_map(|contact| &contact.addresses).all(is_v6) {
            true => Ipv6Addr::UNSPECIFIED.into(),
            false => Ipv4Addr::UNSPECIFIED.into(),
        }
    }

    /// Whether there are members, and none is on loopback.
    pub(crate) fn all_are_elsewhere(&self) -> bool {
        let contacts = self.contacts.lock();
        let mut addresses = contacts.iter().flat_map(|contact| &contact.addresses);
        !contacts.is_empty() && !addresses.any(|text| address::is_loopback(text))
    }
}

/// Writes the address book whenever it has news, until the transport stops.
pub(crate) async fn keep_saved(state: Arc<State>, store: Arc<dyn Store>) {
    loop {
        tokio::select! {
            biased;
            () = state.address_book.changed.notified() => {}
            () = state.stopping.cancelled() => return,
        }
        if let Err(error) = crate::save(&*store, ROW, state.address_book.contacts()).await {
            tracing::warn!("cannot save the address book: {error}");
        }
    }
}
