//! Publishing many documents in one request. Results go back as JSON lines while the request is still being read.

use std::{convert::Infallible, pin::pin, sync::Arc};

use axum::{
    body::Body,
    extract::State,
    http::{HeaderMap, header},
    response::{IntoResponse, Response},
};
use futures::{StreamExt, stream};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore, mpsc},
    time::timeout,
};

use super::{
    Api,
    documents::with_options,
    json_records,
    lines::{JSON_LINES, Outcome, line},
    request::{Pairs, Parameters, STALL_MAX, bad_request, discard, take_one},
    upload::{Splitting, Upload},
};
use crate::{Error, Publication, api::publish::Chunk};

/// What is kept for a client that reads no results until it has sent everything.
const UNREAD_BYTES_MAX: usize = 16 << 20;

pub(super) async fn publish_all(
    State(api): State<Api>,
    Parameters(mut options): Parameters<Pairs>,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, Error> {
    if let Some(field) = take_one(&mut options, "field")? {
        return json_records::publish(
            &api,
            field,
            with_options(Publication::default(), &options, &headers)?,
            body,
        )
        .await;
    }
    let splitting = Splitting::take(&mut options)?;
    if splitting.is_none() && (!options.is_empty() || headers.contains_key("Idempotency-Key")) {
        discard(body.into_data_stream());
        return Err(bad_request(
            "without `split`, each document's options and `idempotency_key` go in its heading",
        ));
    }
    let mut upload =
        Upload::new(&api, body, splitting, with_options(Publication::default(), &options, &headers)?)?;
    let first = match upload.next_chunk(&api).await {
        Ok(first) => first,
        Err(error) => {
            upload.discard();
            return Err(error);
        }
    };
    // A task of its own, because the reply's body is polled only while the client reads.
    let (lines, mut unread) = mpsc::unbounded_channel();
    let results = Results { lines, room: Arc::new(Semaphore::new(UNREAD_BYTES_MAX)) };
    tokio::spawn(async move {
        if let Err(error) = api.node.while_running(publish(&api, first, &mut upload, &results)).await {
            drop(results.lines.send((line(&Outcome::Refused { error, fatal: true }, Vec::new()), None)));
            upload.discard();
        }
    });
    let lines = stream::poll_fn(move |cx| unread.poll_recv(cx)).map(|(lines, _)| Ok::<_, Infallible>(lines));
    Ok(([(header::CONTENT_TYPE, JSON_LINES)], Body::from_stream(lines)).into_response())
}

/// Whatever cuts the upload short, all that was taken from it is answered first.
async fn publish(
    api: &Api,
    first: Option<Chunk>,
    upload: &mut Upload,
    results: &Results,
) -> Result<(), Error> {
    let mut ending = Ok(());
    let rest = stream::unfold((upload, &mut ending), async |(upload, ending)| {
        let chunk = upload.next_chunk(api).await.map_err(|error| *ending = Err(error)).ok()??;
        Some((chunk, (upload, ending)))
    });
    {
        let mut chunks = pin!(api.node.publisher().publish_chunks(stream::iter(first).chain(rest).boxed()));
        while let Some(outcomes) = chunks.next().await {
            let lines =
                outcomes.into_iter().fold(Vec::new(), |lines, outcome| line(&Outcome::from(outcome), lines));
            if !results.send(lines).await {
                return Ok(());
            }
        }
    }
    ending
}

/// The reply's lines, on their way to the connection.
struct Results {
    lines: mpsc::UnboundedSender<(Vec<u8>, Option<OwnedSemaphorePermit>)>,
    room: Arc<Semaphore>,
}

impl Results {
    /// False if the client has gone, or has long stopped reading.
    async fn send(&self, lines: Vec<u8>) -> bool {
        let room = self.room.clone().acquire_many_owned(lines.len().min(UNREAD_BYTES_MAX) as u32);
        timeout(STALL_MAX, room).await.is_ok_and(|room| self.lines.send((lines, room.ok())).is_ok())
    }
}
