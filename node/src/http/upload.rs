//! The documents in a request of any size: framed by the client, or split here from one dump or feed.

use std::{
    io::{self, Read},
    pin::pin,
};

use axum::body::Body;
use futures::{StreamExt, TryStreamExt};
use tokio::{io::AsyncReadExt, runtime::Handle, sync::mpsc, time::timeout};
use tokio_util::io::StreamReader;

use super::{
    Api,
    frames::Frames,
    request::{Pairs, STALL_MAX, bad_request, discard, take_one},
};
use crate::{
    Error, ErrorCode, Publication, Record, Split,
    api::publish::{CHUNK_BYTES, Chunk, weight},
};

/// Records are cut ahead of their use, up to this many.
const RECORDS_AHEAD: usize = 8;

/// The parameters `split` and `dtd_bytes`.
pub(super) struct Splitting {
    elements: String,
    /// The body begins with a DTD of this length.
    dtd_bytes: usize,
}

impl Splitting {
    pub(super) fn take(pairs: &mut Pairs) -> Result<Option<Self>, Error> {
        let Some(elements) = take_one(pairs, "split")? else { return Ok(None) };
        let dtd_bytes = take_one(pairs, "dtd_bytes")?.map_or(Ok(0), |text| text.parse());
        let dtd_bytes =
            dtd_bytes.map_err(|cause| bad_request(format!("in the parameter \"dtd_bytes\": {cause}")))?;
        Ok(Some(Self { elements, dtd_bytes }))
    }

    fn records<'a, R: Read + Send + 'a>(
        self,
        mut body: R,
        bytes_max: usize,
    ) -> Result<impl Iterator<Item = Result<Record, Error>> + use<'a, R>, Error> {
        let mut split = Split::new(self.elements.split(',')).document_bytes_max(bytes_max);
        if self.dtd_bytes > bytes_max {
            return Err(Error::new(
                ErrorCode::LimitExceeded,
                format!("the DTD is past the limit of {bytes_max} bytes"),
            ));
        }
        if self.dtd_bytes > 0 {
            let mut dtd = vec![0; self.dtd_bytes];
            body.read_exact(&mut dtd).map_err(|cause| bad_request(format!("in the DTD: {cause}")))?;
            split = split.dtd(&dtd).map_err(|error| error.within("in the DTD"))?;
        }
        Ok(split.records(body))
    }
}

/// Lets a thread of its own wait for a body.
struct Blocking<F>(F);

impl<F: FnMut(&mut [u8]) -> io::Result<usize>> Read for Blocking<F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0(buffer)
    }
}

pub(super) enum Upload {
    Framed(Box<Frames>),
    /// With the options for every record.
    Split(mpsc::Receiver<Result<Record, Error>>, Box<Publication>),
}

impl Upload {
    pub(super) fn new(
        api: &Api,
        body: Body,
        splitting: Option<Splitting>,
        options: Publication,
    ) -> Result<Self, Error> {
        let bytes_max = api.node.document_bytes_max();
        let Some(splitting) = splitting else { return Ok(Self::Framed(Frames::new(body, bytes_max).into())) };
        let runtime = Handle::current();
        let (cut, records) = mpsc::channel(RECORDS_AHEAD);
        let split = move || {
            let mut body = pin!(StreamReader::new(body.into_data_stream().map_err(io::Error::other).fuse()));
            let read =
                |buffer: &mut [u8]| runtime.block_on(async { timeout(STALL_MAX, body.read(buffer)).await? });
            match splitting.records(Blocking(read), bytes_max) {
                Ok(mut records) => records.try_for_each(|record| cut.blocking_send(record)).ok(),
                Err(error) => cut.blocking_send(Err(error)).ok(),
            }
        };
        let spawned = std::thread::Builder::new().name("netx-split".into()).spawn(split);
        spawned.map_err(|cause| {
            Error::new(ErrorCode::LimitExceeded, format!("cannot start a thread: {cause}"))
        })?;
        Ok(Self::Split(records, options.into()))
    }

    /// Waits for one document, and adds those that have already come. None at the end.
    pub(super) async fn next_chunk(&mut self, api: &Api) -> Result<Option<Chunk>, Error> {
        let (records, options) = match self {
            Self::Framed(frames) => return frames.next_chunk(api).await,
            Self::Split(records, options) => (records, &**options),
        };
        let mut next = api.stopping.run_until_cancelled(records.recv()).await.ok_or_else(Error::stopped)?;
        let mut chunk = Chunk::new();
        let mut bytes = 0;
        while let Some(record) = next {
            let publication = record.map(|Record { xml, line, source }| Publication {
                bytes: xml,
                line,
                source: source.or_else(|| options.source.clone()),
                ..options.clone()
            });
            bytes += weight(&publication);
            chunk.push(publication);
            next = (bytes < CHUNK_BYTES).then(|| records.try_recv().ok()).flatten();
        }
        Ok(Some(chunk).filter(|chunk| !chunk.is_empty()))
    }

    pub(super) fn discard(self) {
        if let Self::Framed(frames) = self {
            discard(frames.body);
        }
    }
}
