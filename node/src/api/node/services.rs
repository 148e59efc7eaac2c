//! Starts the upper layers, and gives each of a node's services what it needs.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use netx_dissemination::{Dissemination, Settings};
use netx_rendezvous::{Overlay, Rendezvous, Rpc};
use netx_search::Search;
use netx_storage::Folder;
use netx_store::StoreError;
use netx_transport::Transport;
use netx_xpath::Limits;

use crate::{
    NodeId, Party,
    api::{
        collections::Collections,
        consumer_lock::ConsumerLocks,
        dead_letters::DeadLetters,
        finder::Finder,
        lifecycle::{Layers, Lifecycle},
        lifetimes::Lifetimes,
        member_log,
        members::Members,
        overlay_key::KeyFile,
        party::Directory,
        publish::{Policy, Publisher},
        senders::Senders,
        sharing::Pools,
        sources::Sources,
        subscriptions::Subscriptions,
    },
};

#[cfg(feature = "http")]
use crate::webhooks::Webhooks;

/// What the clones of a node share. Only the node's own methods see it.
pub(super) struct Services {
    pub(super) id: NodeId,
    pub(super) limits: Limits,
    pub(super) lifetimes: Lifetimes,
    pub(super) default_to: BTreeSet<Party>,
    pub(super) folder: Folder,
    pub(super) transport: Arc<Transport>,
    pub(super) rpc: Arc<Rpc>,
    pub(super) rendezvous: Arc<Rendezvous>,
    pub(super) dissemination: Arc<Dissemination>,
    pub(super) lifecycle: Arc<Lifecycle>,
    pub(super) publisher: Publisher,
    pub(super) subscriptions: Arc<Subscriptions>,
    pub(super) dead_letters: Arc<DeadLetters>,
    pub(super) pools: Arc<Pools>,
    pub(super) sources: Sources,
    #[cfg(feature = "http")]
    pub(super) webhooks: Arc<Webhooks>,
    pub(super) finder: Finder,
    pub(super) collections: Collections,
    pub(super) members: Members,
    pub(super) senders: Senders,
    pub(super) key_file: KeyFile,
}

impl Services {
    pub(super) fn start(
        folder: Folder,
        overlay: &Overlay,
        layers: &Layers,
        settings: Settings,
        lifetimes: Lifetimes,
        policy: Policy,
        worker: Option<BTreeMap<String, String>>,
    ) -> Result<Self, StoreError> {
        let Layers { transport, rendezvous, .. } = layers.clone();
        let id = transport.identity().id();
        let limits = settings.limits;
        let default_to = policy.default_to.clone();
        let dissemination = Dissemination::start(overlay, &rendezvous, settings)?;
        let search = Search::start(overlay, &rendezvous, &dissemination, worker)?;
        let dead_letters = DeadLetters::load(folder.store(), &dissemination)?;
        let lifecycle = Arc::new(Lifecycle::new(layers.clone(), dissemination.clone(), search.clone()));

        overlay.tasks.spawn(member_log::keep_logging(transport.clone(), overlay.rpc.clone()));

        let directory = Directory::new(transport.clone(), overlay.rpc.entitlements.clone());
        let locks = Arc::new(ConsumerLocks::default());
        #[cfg(feature = "http")]
        let webhooks = {
            let tasks = overlay.tasks.clone();
            let spawn = Box::new(move |task| tasks.spawn(task));
            Arc::new(Webhooks::new(
                folder.store(),
                dissemination.clone(),
                locks.clone(),
                dead_letters.clone(),
                spawn,
            ))
        };
        let pools =
            Arc::new(Pools::new(folder.store(), dissemination.clone(), locks.clone(), dead_letters.clone()));
        let subscriptions = Subscriptions::new(
            dissemination.clone(),
            directory.clone(),
            locks,
            pools.clone(),
            dead_letters.clone(),
            #[cfg(feature = "http")]
            webhooks.clone(),
            lifecycle.clone(),
        );
        Ok(Self {
            publisher: Publisher::new(dissemination.clone(), directory.clone(), policy, lifecycle.clone()),
            subscriptions: Arc::new(subscriptions),
            finder: Finder::new(transport.clone(), search.clone(), directory.clone(), lifecycle.clone()),
            collections: Collections::new(search, !default_to.is_empty(), lifecycle.clone()),
            members: Members::new(transport.clone(), overlay.rpc.clone(), directory, lifecycle.clone()),
            senders: Senders::new(id, dissemination.clone(), lifecycle.clone()),
            key_file: KeyFile::new(folder.path().into(), transport.clone()),
            id,
            limits,
            lifetimes,
            default_to,
            folder,
            transport,
            rpc: overlay.rpc.clone(),
            rendezvous,
            dissemination,
            lifecycle,
            dead_letters,
            pools,
            sources: Sources::default(),
            #[cfg(feature = "http")]
            webhooks,
        })
    }
}
