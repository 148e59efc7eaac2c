//! Each subscription's consumer. It reads at once, acknowledges now and then, and after a restart resumes
//! from the last acknowledgement, where it must find the events that it saw before.

use std::sync::Arc;

use netx_dissemination::{Dissemination, Event, EventKind};
use rand::RngExt;

use super::World;
use crate::history::{Doc, NEVER, Node, Reading, Time};

const EVENTS_PER_READ: usize = 16;

impl World {
    pub(super) fn resume_readers(self: &Arc<Self>, node: Node) {
        let subscriptions = self
            .history
            .lock()
            .subscriptions
            .iter()
            .enumerate()
            .filter_map(|(index, it)| {
                (it.node == node && it.ended == NEVER && it.terms[0].attempt.answered.is_some())
                    .then_some(index)
            })
            .collect::<Vec<_>>();
        subscriptions.into_iter().for_each(|index| self.start_reader(index));
    }

    pub(super) fn start_reader(self: &Arc<Self>, index: usize) {
        let node = self.history.lock().subscriptions[index].node;
        let (world, Some(running)) = (self.clone(), self.running(node)) else { return };
        running.overlay.tasks.spawn(async move {
            let outcome = world.read(index, &running.dissemination).await;
            let history = &mut *world.history.lock();
            if let Err(cause) = outcome
                && history.subscriptions[index].ended == NEVER
            {
                history.complaints.push(format!("the reader of subscription {index} failed: {cause}"));
            }
        });
    }

    async fn read(
        &self,
        index: usize,
        node: &Dissemination,
    ) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
        let mut random = self.random();
        let (name, acknowledged) = {
            let subscription = &self.history.lock().subscriptions[index];
            (subscription.name.clone(), subscription.acknowledged)
        };
        let mut after = node.subscription(&name)?.acknowledged;
        let mut is_fresh = false;
        if after < acknowledged {
            return Err(format!("it had acknowledged {acknowledged}, and resumes after {after}").into());
        }
        while self.history.lock().subscriptions[index].ended == NEVER {
            let events = node.events(&name, after, EVENTS_PER_READ)?;
            if events.is_empty() {
                if random.random_bool(0.3) {
                    let acknowledge = async {
                        if node.acknowledge(&name, after).await.is_ok() {
                            self.history.lock().subscriptions[index].acknowledged = after;
                        }
                        std::future::pending::<()>().await;
                    };
                    netx_rendezvous::either(acknowledge, node.wait_for_events(&name, after)).await;
                }
                node.wait_for_events(&name, after).await?;
                is_fresh = true;
            }
            for event in events {
                if event.seq != after + 1 {
                    return Err(format!("event {} follows event {after}", event.seq).into());
                }
                after = event.seq;
                self.note(index, Reading { event, read: self.now(), is_fresh })?;
            }
        }
        Ok(())
    }

    fn note(&self, index: usize, reading: Reading) -> Result<(), String> {
        let inbox = &mut self.history.lock().subscriptions[index].inbox;
        let event = &reading.event;
        let first_seq = inbox.first().map_or(event.seq, |first| first.event.seq);
        match inbox.get(event.seq.wrapping_sub(first_seq) as usize) {
            Some(earlier) if earlier.event == *event => Ok(()),
            Some(earlier) => Err(format!("{:?} has turned into {event:?}", earlier.event)),
            None if event.seq == first_seq + inbox.len() as u64 => {
                tracing::info!(subscription = index, event = %crate::checker::describe(event), "reads");
                inbox.push(reading);
                Ok(())
            }
            None => Err(format!("event {} follows {} from event {first_seq}", event.seq, inbox.len())),
        }
    }

    /// Every event that has been read from a subscription.
    pub fn events(&self, node: Node, name: &str) -> Vec<Event> {
        let history = self.history.lock();
        let index = history.open(node, name).expect("there is such a subscription");
        history.subscriptions[index].inbox.iter().map(|reading| reading.event.clone()).collect()
    }

    /// When a subscription's reader last got a document.
    pub fn arrival(&self, node: Node, name: &str, document: Doc) -> Option<Time> {
        let history = self.history.lock();
        let is_it = |reading: &&Reading| matches!(reading.event.kind, EventKind::Document { id, .. } if id == history.documents[document].id);
        Some(history.subscriptions[history.open(node, name)?].inbox.iter().rfind(is_it)?.read)
    }

    /// The documents among a subscription's events.
    pub fn received(&self, node: Node, name: &str) -> Vec<Doc> {
        let events = self.events(node, name);
        let history = self.history.lock();
        let document = |event: Event| match event.kind {
            EventKind::Document { id, .. } => history.documents.iter().position(|it| it.id == id),
            _ => None,
        };
        events.into_iter().filter_map(document).collect()
    }
}
