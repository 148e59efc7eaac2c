//! A body of many documents. Each is a line of JSON and then its bytes, which need no escaping.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use axum::body::{Body, BodyDataStream};
use bytes::{Buf, BytesMut};
use futures::{FutureExt, StreamExt};
use serde::Deserialize;
use tokio::time::timeout;

use super::{
    Api,
    request::{STALL_MAX, bad_request},
};
use crate::{
    DocumentId, Error, ErrorCode, Party, Publication, Tree,
    api::{
        party::some_parties,
        period,
        publish::{CHUNK_BYTES, Chunk, weight},
    },
};

/// Enough for the largest options, with every character escaped.
const HEADING_BYTES_MAX: usize = 512 << 10;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with the document's length")]
struct Heading {
    length: usize,
    #[serde(default)]
    meta: BTreeMap<String, String>,
    source: Option<String>,
    #[serde(default, deserialize_with = "period::deserialize")]
    ttl: Option<Duration>,
    #[serde(default)]
    replaces: Vec<DocumentId>,
    #[serde(default, deserialize_with = "some_parties")]
    to: BTreeSet<Party>,
    #[serde(default)]
    public: bool,
    tree: Option<Tree>,
    idempotency_key: Option<String>,
}

/// Splits a request's body into publications.
pub(super) struct Frames {
    pub(super) body: BodyDataStream,
    document_bytes_max: usize,
    buffer: BytesMut,
    /// The buffer has no line break before this.
    searched: usize,
    /// Of the document that the buffer begins with.
    heading: Option<Heading>,
    /// How much is still to come of a document that is too large.
    unwanted: usize,
    count: u64,
    /// How it ended, which is told after the documents before that.
    ending: Option<Result<(), Error>>,
}

impl Frames {
    pub(super) fn new(body: Body, document_bytes_max: usize) -> Self {
        Self {
            body: body.into_data_stream(),
            document_bytes_max,
            buffer: BytesMut::new(),
            searched: 0,
            heading: None,
            unwanted: 0,
            count: 0,
            ending: None,
        }
    }

    /// Waits for one document, and adds those that have already come. None at the end.
    pub(super) async fn next_chunk(&mut self, api: &Api) -> Result<Option<Chunk>, Error> {
        let mut chunk = Chunk::new();
        let mut bytes = 0;
        while self.ending.is_none() && bytes < CHUNK_BYTES {
            match self.split() {
                Ok(Some(publication)) => {
                    bytes += weight(&publication);
                    chunk.push(publication);
                }
                Ok(None) if chunk.is_empty() => {
                    if api.stopping.run_until_cancelled(self.read()).await.is_none() {
                        self.ending = Some(Err(Error::stopped()));
                    }
                }
                Ok(None) if self.read().now_or_never().is_none() => break,
                Ok(None) => {}
                Err(error) => self.ending = Some(Err(error)),
            }
        }
        match &self.ending {
            Some(ending) if chunk.is_empty() => ending.clone().map(|()| None),
            _ => Ok(Some(chunk)),
        }
    }

    /// Adds to the buffer, or notes the ending. Between documents, a client may be silent for any time.
    async fn read(&mut self) {
        let is_between = self.heading.is_none() && self.buffer.trim_ascii().is_empty();
        let complaint =
            match timeout(if is_between { Duration::MAX } else { STALL_MAX }, self.body.next()).await {
                Ok(Some(Ok(bytes))) => return self.buffer.extend_from_slice(&bytes),
                Ok(None) if is_between => return self.ending = Some(Ok(())),
                Ok(None) => "the body ends within it".into(),
                Ok(Some(Err(cause))) => format!("the body broke off: {cause}"),
                Err(_) => format!("the body stalled for {STALL_MAX:?}"),
            };
        self.ending = Some(Err(bad_request(format!("at document {}: {complaint}", self.count + 1))));
    }

    /// The next document, if the buffer has all of it.
    fn split(&mut self) -> Result<Option<Result<Publication, Error>>, Error> {
        let skipped = self.unwanted.min(self.buffer.len());
        self.buffer.advance(skipped);
        self.unwanted -= skipped;
        if self.heading.is_none() {
            self.heading = self.split_heading()?;
        }
        let bytes_max = self.document_bytes_max;
        let buffered = self.buffer.len();
        let Some(heading) = self.heading.take_if(|it| it.length <= buffered || it.length > bytes_max) else {
            return Ok(None);
        };
        self.count += 1;
        let Heading { length, meta, source, ttl, replaces, to, public, tree, idempotency_key } = heading;
        Ok(Some(if length > bytes_max {
            self.unwanted = length;
            let complaint = format!("the document is past the limit of {bytes_max} bytes");
            Err(Error::new(ErrorCode::LimitExceeded, complaint))
        } else {
            let bytes = self.buffer.split_to(length).freeze();
            Ok(Publication {
                bytes,
                meta,
                source,
                line: None,
                ttl,
                replaces,
                to,
                public,
                tree,
                idempotency_key,
            })
        }))
    }

    fn split_heading(&mut self) -> Result<Option<Heading>, Error> {
        self.buffer.advance(self.buffer.len() - self.buffer.trim_ascii_start().len());
        let found = self.buffer[self.searched..].iter().position(|&byte| byte == b'\n');
        self.searched = found.map_or(self.buffer.len(), |offset| self.searched + offset);
        let number = self.count + 1;
        if self.searched > HEADING_BYTES_MAX {
            let complaint =
                format!("the heading of document {number} is past the limit of {HEADING_BYTES_MAX} bytes");
            return Err(Error::new(ErrorCode::LimitExceeded, complaint));
        }
        if found.is_none() {
            return Ok(None);
        }
        let line = self.buffer.split_to(std::mem::take(&mut self.searched) + 1);
        serde_json::from_slice(&line)
            .map(Some)
            .map_err(|cause| bad_request(format!("in the heading of document {number}: {cause}")))
    }
}
