//! Publishing, withdrawing and tracing documents.

use super::Node;
use crate::{
    DocumentId, Error, ErrorCode, Publication, Receipt, Trace,
    api::{blocking::blocking, trace::trace},
};

impl Node {
    /// Publishes a document, and returns once it is on disk.
    pub async fn publish(&self, publication: impl Into<Publication>) -> Result<Receipt, Error> {
        self.0.publisher.publish(publication.into()).await
    }

    /// Publishes documents in order, reading them on all cores and sharing flushes of the disk between
    /// them. One that is refused does not hold up the rest.
    pub async fn publish_all(
        &self,
        publications: Vec<Publication>,
    ) -> Result<Vec<Result<Receipt, Error>>, Error> {
        self.0.publisher.publish_all(publications).await
    }

    /// Withdraws a document that this node published, or has kept from its own organisation, and tells the subscriptions
    /// that got it. One that is in this node's collections is removed from those.
    pub async fn withdraw(&self, id: DocumentId) -> Result<(), Error> {
        let was_collected = self.0.collections.remove_document(id).await?;
        match self.0.publisher.withdraw(id).await {
            Err(error) if was_collected && error.code() == ErrorCode::NotPublisher => Ok(()),
            outcome => outcome,
        }
    }

    /// The tree that this node's latest publication of a document took, and who has acknowledged it.
    pub async fn trace(&self, id: DocumentId) -> Result<Trace, Error> {
        let dissemination = self.0.dissemination.clone();
        let own = self.id();
        let transport = self.0.transport.clone();
        self.while_running(blocking(move || trace(&dissemination, id, own, &transport))).await
    }
}
