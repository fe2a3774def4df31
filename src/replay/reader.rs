//! Reading a log on a thread of its own, and putting its lines in the order of their times.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread::JoinHandle;

use flate2::bufread::MultiGzDecoder;
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;

use super::entry::{Entry, Parser};

const BUFFER: usize = 256 << 10;
const MAX_LINE: usize = 128 << 10;
const SHOWN: usize = 200;
const BATCH: usize = 512;
/// A line is written when its request ends, so it may come this long after later requests' lines.
const PATIENCE_MICROS: u64 = 60_000_000;
const MAX_HELD: usize = 100_000;
const MAX_HELD_BYTES: usize = 64 << 20;

type Batch = Vec<Box<Entry>>;

#[derive(Default)]
pub(super) struct Reading {
    pub(super) skipped: u64,
    pub(super) first_skipped: Option<Skipped>,
    /// Lines that came too late to be put in order.
    pub(super) late: u64,
    pub(super) has_combined_lines: bool,
    /// Why the log ends before its file does.
    pub(super) cut_short: Option<String>,
}

#[derive(Serialize)]
pub(crate) struct Skipped {
    pub(crate) line: u64,
    pub(crate) text: String,
}

pub(super) struct Reader {
    batches: Receiver<Batch>,
    thread: JoinHandle<io::Result<Reading>>,
}

impl Reader {
    /// `-` is standard input.
    pub(super) fn open(path: &Path) -> io::Result<Self> {
        let (source, size): (Box<dyn Read + Send>, u64) = if path == Path::new("-") {
            (Box::new(io::stdin()), 0)
        } else {
            (Box::new(File::open(path)?), path.metadata()?.len())
        };
        let template =
            if size > 0 { "{wide_bar} {bytes} of {total_bytes}, {eta} left" } else { "{spinner} {bytes}" };
        let progress = ProgressBar::new(size)
            .with_style(ProgressStyle::with_template(template).map_err(io::Error::other)?);
        let (sender, batches) = sync_channel(8);
        let thread = std::thread::Builder::new().name("tollgate-read".into()).spawn(move || {
            let mut source = BufReader::with_capacity(BUFFER, progress.wrap_read(source));
            let reading = match source.fill_buf()?.starts_with(&[0x1f, 0x8b]) {
                true => read(BufReader::with_capacity(BUFFER, MultiGzDecoder::new(source)), sender),
                false => read(source, sender),
            };
            progress.finish_and_clear();
            reading
        })?;
        Ok(Self { batches, thread })
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = Box<Entry>> {
        self.batches.iter().flatten()
    }

    pub(super) fn finish(self) -> io::Result<Reading> {
        self.thread.join().map_err(|_| io::Error::other("the reader stopped"))?
    }
}

fn read(mut source: impl BufRead, sender: SyncSender<Batch>) -> io::Result<Reading> {
    let (mut reading, mut parser, mut line) = (Reading::default(), Parser::default(), Vec::new());
    let mut sorter = Sorter { held: VecDeque::new(), bytes: 0, released: 0, batch: Batch::new(), sender };
    for number in 1.. {
        let is_whole = match read_line(&mut source, &mut line) {
            Ok(_) if line.is_empty() => break,
            Ok(is_whole) => is_whole,
            Err(why) if why.kind() == io::ErrorKind::UnexpectedEof && number > 1 => {
                reading.cut_short = Some(why.to_string());
                break;
            }
            Err(why) => return Err(why),
        };
        let text = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
        match is_whole.then(|| parser.parse(text, number)).flatten() {
            Some(entry) => {
                reading.has_combined_lines |= entry.record.is_none();
                reading.late += u64::from(entry.time < sorter.released);
                sorter.add(Box::new(entry), text.len());
            }
            None if text.is_empty() => {}
            None => {
                reading.skipped += 1;
                let shown = || String::from_utf8_lossy(&text[..text.len().min(SHOWN)]).into();
                reading.first_skipped.get_or_insert_with(|| Skipped { line: number, text: shown() });
            }
        }
    }
    while !sorter.held.is_empty() {
        sorter.release();
    }
    sorter.send();
    Ok(reading)
}

/// False if the line is too long, and only its beginning was kept.
fn read_line(source: &mut impl BufRead, line: &mut Vec<u8>) -> io::Result<bool> {
    line.clear();
    let is_whole = source.take(MAX_LINE as u64).read_until(b'\n', line)? < MAX_LINE || line.ends_with(b"\n");
    if !is_whole {
        source.skip_until(b'\n')?;
    }
    Ok(is_whole)
}

struct Sorter {
    /// In order, each with its time and its line's length.
    held: VecDeque<(u64, usize, Box<Entry>)>,
    bytes: usize,
    /// The latest time that has gone on.
    released: u64,
    batch: Batch,
    sender: SyncSender<Batch>,
}

impl Sorter {
    fn add(&mut self, entry: Box<Entry>, length: usize) {
        let time = entry.time;
        let is_newest = self.held.back().is_none_or(|last| last.0 <= time);
        let position =
            if is_newest { self.held.len() } else { self.held.partition_point(|held| held.0 <= time) };
        self.held.insert(position, (time, length, entry));
        self.bytes += length;
        while self.held.front().is_some_and(|first| first.0 + PATIENCE_MICROS < time)
            || self.held.len() > MAX_HELD
            || self.bytes > MAX_HELD_BYTES
        {
            self.release();
        }
    }

    fn release(&mut self) {
        let Some((time, length, entry)) = self.held.pop_front() else { return };
        (self.bytes, self.released) = (self.bytes - length, self.released.max(time));
        self.batch.push(entry);
        if self.batch.len() == BATCH {
            self.send();
        }
    }

    fn send(&mut self) {
        let _ = self.sender.send(std::mem::replace(&mut self.batch, Batch::with_capacity(BATCH)));
    }
}
