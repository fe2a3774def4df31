//! Reading a log on a thread of its own, and putting its lines in the order of their times.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread::JoinHandle;

use flate2::bufread::MultiGzDecoder;
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;

use super::entry::{LogLine, Parser};

const BUFFER: usize = 256 << 10;
const MAX_LINE: usize = 128 << 10;
const SHOWN: usize = 200;
const BATCH: usize = 512;
/// Room for a whole round of the sorter, or the two threads would take turns.
const MAX_BATCHES: usize = 64;
/// A line is written when its request ends, so it may come this long after later requests' lines.
const MAX_LATENESS_MICROS: u64 = 60_000_000;
const MAX_HELD: usize = 100_000;
const MAX_HELD_BYTES: usize = 64 << 20;

type Batch = Vec<LogLine>;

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
    pub(super) fn open(path: &Path, parser: Parser) -> io::Result<Self> {
        let (source, size): (Box<dyn Read + Send>, u64) = if path == Path::new("-") {
            (Box::new(io::stdin()), 0)
        } else {
            (Box::new(File::open(path)?), path.metadata()?.len())
        };
        let template =
            if size > 0 { "{wide_bar} {bytes} of {total_bytes}, {eta} left" } else { "{spinner} {bytes}" };
        let progress = ProgressBar::new(size)
            .with_style(ProgressStyle::with_template(template).map_err(io::Error::other)?);
        let (sender, batches) = sync_channel(MAX_BATCHES);
        let thread = std::thread::Builder::new().name("tollgate-read".into()).spawn(move || {
            let mut source = BufReader::with_capacity(BUFFER, progress.wrap_read(source));
            let reading = match source.fill_buf()?.starts_with(&[0x1f, 0x8b]) {
                true => read(BufReader::with_capacity(BUFFER, MultiGzDecoder::new(source)), parser, sender),
                false => read(source, parser, sender),
            };
            progress.finish_and_clear();
            reading
        })?;
        Ok(Self { batches, thread })
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = LogLine> {
        self.batches.iter().flatten()
    }

    pub(super) fn finish(self) -> io::Result<Reading> {
        self.thread.join().map_err(|_| io::Error::other("the reader stopped"))?
    }
}

fn read(mut source: impl BufRead, mut parser: Parser, sender: SyncSender<Batch>) -> io::Result<Reading> {
    let (mut reading, mut line) = (Reading::default(), Vec::new());
    let mut sorter = Sorter { held: Vec::new(), bytes: 0, next_round: BATCH, released: 0, sender };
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
                sorter.add(entry, text.len());
            }
            None if text.is_empty() => {}
            None => {
                reading.skipped += 1;
                let shown = || String::from_utf8_lossy(&text[..text.len().min(SHOWN)]).into();
                reading.first_skipped.get_or_insert_with(|| Skipped { line: number, text: shown() });
            }
        }
    }
    sorter.release_before(u64::MAX);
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

/// Sorts in rounds, which costs little for lines that are nearly in order and not much more for any others.
struct Sorter {
    /// Each with its line's length.
    held: Vec<(LogLine, usize)>,
    bytes: usize,
    next_round: usize,
    /// The latest time that has gone on.
    released: u64,
    sender: SyncSender<Batch>,
}

impl Sorter {
    fn add(&mut self, entry: LogLine, length: usize) {
        let time = entry.time;
        self.held.push((entry, length));
        self.bytes += length;
        if self.held.len() >= self.next_round || self.bytes > 2 * MAX_HELD_BYTES {
            self.release_before(time.saturating_sub(MAX_LATENESS_MICROS));
        }
    }

    fn release_before(&mut self, time: u64) {
        self.held.sort_by_key(|(entry, _)| entry.time);
        let mut count = 0;
        for (entry, length) in &self.held {
            if entry.time >= time && self.held.len() - count <= MAX_HELD && self.bytes <= MAX_HELD_BYTES {
                break;
            }
            (count, self.bytes, self.released) =
                (count + 1, self.bytes - length, self.released.max(entry.time));
        }
        let kept = self.held.len() - count;
        self.next_round = kept + BATCH.max(kept / 4);
        let mut due = self.held.drain(..count).map(|(entry, _)| entry);
        while due.len() > 0 && self.sender.send(due.by_ref().take(BATCH).collect()).is_ok() {}
    }
}
