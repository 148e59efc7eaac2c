//! The node's log: on standard error or, once it is detached, in a file that is rotated.

mod folding;

use std::{
    env,
    fs::File,
    io::{self, IsTerminal, Write},
    path::Path,
};

use anyhow::{Context, Result};
use file_rotate::{ContentLimit, FileRotate, compression::Compression, suffix::AppendCount};
use parking_lot::Mutex;
use tracing_subscriber::{EnvFilter, Layer, layer::SubscriberExt, util::SubscriberInitExt};

use self::folding::Folding;

const FILE_BYTES: usize = 10 << 20;
const OLD_FILES: usize = 4;

/// Until a detached node is ready, its lines go to whoever started it, and are kept for the file too.
static SINK: Mutex<Sink> = Mutex::new(Sink::StandardError);

enum Sink {
    StandardError,
    Starting(Vec<u8>),
    File(Box<FileRotate<AppendCount>>),
}

/// Each write is one whole line.
struct Destination;

impl Write for Destination {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        match &mut *SINK.lock() {
            Sink::File(file) => return file.write(line),
            Sink::Starting(kept) => kept.extend(line),
            Sink::StandardError => {}
        }
        io::stderr().write_all(line).map(|()| line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// It needs a runtime.
pub(crate) fn start(filter: &str, is_json: bool, is_detached: bool) -> Result<()> {
    if is_detached {
        *SINK.lock() = Sink::Starting(Vec::new());
    }
    let filter = EnvFilter::try_new(filter).context("in --log")?;
    let lines = tracing_subscriber::fmt::layer().log_internal_errors(false).with_writer(|| Destination);
    let has_colour =
        io::stderr().is_terminal() && env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let lines = match is_json {
        true => lines.json().flatten_event(true).boxed(),
        false => lines.with_target(false).with_ansi(has_colour).boxed(),
    };
    tracing_subscriber::registry().with(lines).with(Folding::start()).with(filter).init();
    Ok(())
}

/// From now on it goes to `DIR/log`, and the older lines to `log.1` and so on.
pub(crate) fn move_to_file(folder: &Path) -> Result<()> {
    let path = folder.join("log");
    // The rotator would not say that it cannot.
    File::options()
        .create(true)
        .append(true)
        .open(&path)
        .with_context(|| format!("cannot write {}", path.display()))?;
    let limit = ContentLimit::BytesSurpassed(FILE_BYTES);
    let mut file = FileRotate::new(path, AppendCount::new(OLD_FILES), limit, Compression::None, None);
    let mut sink = SINK.lock();
    if let Sink::Starting(kept) = &*sink {
        file.write_all(kept).ok();
    }
    *sink = Sink::File(file.into());
    Ok(())
}
