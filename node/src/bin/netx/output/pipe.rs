//! Knowing when the reader of standard output has taken what was written, which Linux can tell for a pipe.

use std::{
    fs::File,
    io,
    os::{fd::AsFd, unix::fs::FileTypeExt},
    time::Duration,
};

use anyhow::Result;
use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    io::{ioctl_fionread, retry_on_intr},
    pipe::{fcntl_getpipe_size, fcntl_setpipe_size},
};

use crate::output::Closed;

/// Standard output, with room for one page. Such a pipe is writable only when it is empty, so `poll` tells that.
pub(crate) struct Pipe {
    file: File,
    former_bytes: usize,
}

impl Pipe {
    /// None if standard output is no pipe.
    pub(crate) fn of_standard_output() -> Option<Self> {
        let file = File::from(io::stdout().as_fd().try_clone_to_owned().ok()?);
        file.metadata().ok().filter(|metadata| metadata.file_type().is_fifo())?;
        Some(Self { former_bytes: fcntl_getpipe_size(&file).ok()?, file })
    }

    /// Blocks for at most `patience`. It fails if the reader has gone and left something.
    pub(crate) fn is_drained(&self, patience: Duration) -> Result<bool> {
        let mut wanted = [PollFd::new(&self.file, PollFlags::OUT)];
        // That is refused while the pipe holds more, such as what an earlier command wrote.
        if fcntl_getpipe_size(&self.file)? > rustix::param::page_size()
            && fcntl_setpipe_size(&self.file, 1).is_err()
        {
            std::thread::sleep(patience / 10);
        }
        let timeout = Timespec::try_from(patience)?;
        retry_on_intr(|| poll(&mut wanted, Some(&timeout)))?;
        match ioctl_fionread(&self.file)? {
            0 => Ok(true),
            _ if wanted[0].revents().contains(PollFlags::ERR) => Err(Closed.into()),
            _ => Ok(false),
        }
    }
}

impl Drop for Pipe {
    fn drop(&mut self) {
        fcntl_setpipe_size(&self.file, self.former_bytes).ok();
    }
}
