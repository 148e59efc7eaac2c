//! Checking the hits of a node that may not publish everything, since it could otherwise pass off any document as one.
//!
//! Such a node sends each hit's bytes, and the signed publications of those that it has kept for others. The asker keeps
//! the publishers that had the right, and decides the hit again.

use std::{collections::BTreeMap, sync::Arc};

use netx_rendezvous::{BlockingPool, Entitlements, Keyring, Overlay};
use netx_schemas::{
    DocumentId, NodeId, Signed,
    collections::SegmentId,
    delivery::Publication,
    membership::Right,
    pull::{Criteria, Evidence, Provenance, Selected, Verified},
};
use netx_store::StoreError;
use netx_xpath::Limits;

use crate::local::{Budget, Candidate, Verifier};

#[derive(Clone)]
pub(crate) struct Examiner {
    entitlements: Arc<Entitlements>,
    keys: Arc<Keyring>,
    pool: BlockingPool,
    limits: Limits,
}

impl Examiner {
    pub(crate) fn new(overlay: &Overlay, limits: Limits) -> Self {
        let entitlements = overlay.rpc.entitlements.clone();
        Self { entitlements, keys: overlay.keys.clone(), pool: overlay.readers.clone(), limits }
    }

    pub(crate) fn may_publish(&self, node: NodeId, body: &[u8], published_us: u64) -> bool {
        self.entitlements.of(node).permits(Right::Publish, body, published_us)
    }

    /// Whether its author did publish a document.
    pub(crate) fn proves(&self, signed: &Signed<Publication>, id: DocumentId) -> bool {
        signed.content.id == id && !signed.content.act.withdraws && self.keys.verifier.verify(signed)
    }

    /// What holds of a node's answer. `owners` are those of the segments that it was asked about.
    pub(crate) async fn examine(
        &self,
        source: NodeId,
        owners: BTreeMap<SegmentId, NodeId>,
        criteria: &Criteria,
        Selected { hits, through, undecided }: Selected,
    ) -> Selected {
        let examiner = self.clone();
        let criteria = Criteria { wants_evidence: false, ..criteria.clone() };
        let examine = move || {
            let mut examined = Selected { undecided, ..Selected::default() };
            let verifier = Verifier::new(criteria, None, examiner.limits);
            let verifier = verifier.map_err(|error| StoreError::Failed(error.to_string()))?;
            for hit in hits {
                let Some(candidate) = examiner.candidate(source, &owners, hit) else {
                    examined.undecided = true;
                    continue;
                };
                let decided =
                    verifier.select([Ok(candidate)].into_iter(), 1, Budget::Full)?.unwrap_or_default();
                examined.hits.extend(decided.hits);
                examined.undecided |= decided.undecided;
            }
            Ok(examined)
        };
        let examined =
            self.pool.run(examine).await.unwrap_or(Selected { undecided: true, ..Selected::default() });
        Selected { through, ..examined }
    }

    /// None if the evidence is missing or false. One that nobody had the right to publish has no provenance.
    fn candidate(
        &self,
        source: NodeId,
        owners: &BTreeMap<SegmentId, NodeId>,
        hit: Verified,
    ) -> Option<Candidate> {
        let Verified { position, mut published_us, mut provenance, source: mut file, evidence, .. } = hit;
        let scored = position.scored;
        let Evidence { body, mut publications } =
            evidence.filter(|it| DocumentId::of(&it.body) == scored.id)?;
        let is_permitted = match &mut provenance {
            Provenance::Collected(segment) => self.may_publish(*owners.get(segment)?, &body, published_us),
            Provenance::Published { publishers, meta } => {
                publications.retain(|signed| self.proves(signed, scored.id));
                if !publishers
                    .iter()
                    .all(|&it| it == source || publications.iter().any(|signed| signed.author == it))
                {
                    return None;
                }
                // What a revoked node published is left out later, with word of that.
                publishers.retain(|&publisher| self.may_publish(publisher, &body, published_us));
                let kept = publications.into_iter().filter(|signed| publishers.contains(&signed.author));
                let latest = kept.map(|signed| signed.content).max_by_key(|publication| publication.number);
                if let Some(latest) = latest.filter(|_| !publishers.contains(&source)) {
                    *meta = latest.meta;
                    file = latest.source;
                    published_us = latest.number;
                }
                !publishers.is_empty()
            }
        };
        let provenances = Vec::from_iter(is_permitted.then_some((provenance, file)));
        Some(Candidate {
            position,
            body,
            published_us,
            stated_end_us: None,
            provenances,
            publications: Vec::new(),
        })
    }
}
