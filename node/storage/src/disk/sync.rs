//! Group commit: one flush of the journal serves all who wait, and holds up no writer.

use std::{
    fs::{self, File},
    io,
    path::PathBuf,
    sync::mpsc,
};

use fjall::PersistMode;
use netx_store::StoreError;
use tokio::sync::oneshot;

use super::{Engine, failed};

pub(super) type Synced = oneshot::Sender<Result<(), StoreError>>;

impl Engine {
    pub(super) fn keep_syncing(&self, requests: &mpsc::Receiver<Synced>) {
        answer_in_groups(requests, || self.database.seqno(), || self.flush_journal().map_err(failed));
    }

    /// fjall's own sync locks writers out until the disk is done, so that no group could form meanwhile.
    fn flush_journal(&self) -> fjall::Result<()> {
        self.database.persist(PersistMode::Buffer)?;
        // fjall syncs a journal before it begins the next, and before it removes it.
        match File::options().write(true).open(self.newest_journal()?) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            journal => Ok(journal?.sync_data()?),
        }
    }

    pub(super) fn newest_journal(&self) -> io::Result<PathBuf> {
        let mut newest: Option<u64> = None;
        for entry in fs::read_dir(&self.path)? {
            let name = entry?.file_name();
            newest = newest.max(name.to_str().and_then(|name| name.strip_suffix(".jnl")?.parse().ok()));
        }
        Ok(self.path.join(format!("{}.jnl", newest.ok_or_else(|| io::Error::other("its journal is gone"))?)))
    }
}

/// `position` moves on before any write can be read.
fn answer_in_groups(
    requests: &mpsc::Receiver<Synced>,
    position: impl Fn() -> u64,
    mut flush: impl FnMut() -> Result<(), StoreError>,
) {
    let mut flushed = None;
    let mut outcome = Ok(());
    while let Ok(first) = requests.recv() {
        let group: Vec<_> = [first].into_iter().chain(requests.try_iter()).collect();
        let position = Some(position());
        // A failure is final: the system may have dropped the pages, and a second flush would not say so.
        if outcome.is_ok() && flushed != position {
            flushed = position;
            outcome = flush();
        }
        for synced in group {
            synced.send(outcome.clone()).ok();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::{
        sync::atomic::{AtomicU64, Ordering::SeqCst},
        thread,
    };

    use super::*;

    #[test]
    fn those_who_come_during_a_flush_share_the_next() {
        let (sender, requests) = mpsc::channel();
        let (began, has_begun) = mpsc::channel();
        let (finish, finished) = mpsc::channel();
        let written = AtomicU64::new(0);
        thread::scope(|scope| {
            let written = &written;
            let sender = sender;
            let finish = finish;
            scope.spawn(move || {
                answer_in_groups(
                    &requests,
                    || written.load(SeqCst),
                    || {
                        began.send(()).unwrap();
                        finished.recv().unwrap()
                    },
                );
            });
            let sync_after = |writes| {
                written.fetch_add(writes, SeqCst);
                let (synced, outcome) = oneshot::channel();
                sender.send(synced).unwrap();
                outcome
            };
            let first = sync_after(1);
            has_begun.recv().unwrap();
            let mut group: Vec<_> = (0..50).map(|_| sync_after(1)).collect();
            finish.send(Ok(())).unwrap();
            assert_eq!(first.blocking_recv(), Ok(Ok(())));
            has_begun.recv().unwrap();
            assert!(group.iter_mut().all(|outcome| outcome.try_recv().is_err()));
            finish.send(Ok(())).unwrap();
            let failure = Err(StoreError::Failed("no such device".into()));
            finish.send(failure.clone()).unwrap();
            assert!(group.into_iter().all(|outcome| outcome.blocking_recv() == Ok(Ok(()))));
            assert_eq!(sync_after(0).blocking_recv(), Ok(Ok(())));

            assert_eq!(sync_after(1).blocking_recv(), Ok(failure.clone()));
            finish.send(Ok(())).unwrap();
            assert_eq!(sync_after(1).blocking_recv(), Ok(failure));
        });
    }
}
