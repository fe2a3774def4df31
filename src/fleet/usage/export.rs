//! Reading the use of each key's window that holds some time, in pages.

use compact_str::CompactString;
use tokio::time::timeout;

use super::store::{SHARDS, Shard};
use crate::fleet::Fleet;
use crate::fleet::redis::{PATIENCE, Unavailable};
use crate::limit::{KeyWindow, Metering, Row, Span, short_key};

const PAGE: usize = 10_000;
/// The most keys that one call to the store reads.
const ROWS_AT_ONCE: usize = 500;

pub(crate) struct Selection<'s> {
    pub(crate) time: u64,
    pub(crate) key: Option<&'s str>,
    pub(crate) with_details: bool,
    pub(crate) from: Cursor,
}

/// A sheet, one of its shards, and a place in that.
#[derive(Clone, Copy, Default)]
pub(crate) struct Cursor {
    pub(crate) span: Span,
    pub(crate) shard: u8,
    pub(crate) place: u64,
}

pub(crate) struct Line {
    pub(crate) key: CompactString,
    pub(crate) window: KeyWindow,
    pub(crate) row: Row,
}

#[derive(Default)]
pub(crate) struct Page {
    pub(crate) lines: Vec<Line>,
    pub(crate) next: Option<Cursor>,
    /// Whether some use of these windows is lost, or may be.
    pub(crate) is_incomplete: bool,
}

impl Fleet {
    /// `None` if the use of that time is no longer kept.
    pub(crate) async fn read_use(
        &self,
        metering: &Metering,
        selection: &Selection<'_>,
    ) -> Result<Option<Page>, Unavailable> {
        // So that what has just passed through this node is in it.
        let _ = timeout(PATIENCE, self.write_use()).await;
        if self.review_accounts_now().await {
            let _ = timeout(PATIENCE, self.write_use()).await;
        }
        {
            let _one_at_a_time = timeout(PATIENCE, self.usage.writing.lock()).await;
            self.exchange_index(&metering.name, true).await?;
        }
        let Some((spans, is_incomplete)) = self.sheets_at(metering, selection.time) else { return Ok(None) };
        let (mut page, mut size) = (Page { is_incomplete, ..Page::default() }, 0);
        for span in spans.into_iter().filter(|span| *span >= selection.from.span) {
            if let Some(key) = selection.key.map(short_key) {
                let shard = Shard::of(&metering.name, span, &key);
                self.read_lines(&shard, &[key.into()], selection, &mut page).await?;
                continue;
            }
            let mut at = Some(selection.from)
                .filter(|it| it.span == span)
                .unwrap_or(Cursor { span, ..Cursor::default() });
            while at.shard < SHARDS {
                if size >= PAGE {
                    return Ok(Some(Page { next: Some(at), ..page }));
                }
                let shard = Shard { limit: metering.name.clone(), span, number: at.shard };
                let (keys, place) = self.use_store().keys(&shard, at.place).await?;
                for keys in keys.chunks(ROWS_AT_ONCE) {
                    size += self.read_lines(&shard, keys, selection, &mut page).await?;
                }
                at = Cursor { span, shard: at.shard + u8::from(place == 0), place };
            }
        }
        Ok(Some(page))
    }

    /// The sheets that may have a window which holds this time, in order, and whether any is incomplete.
    fn sheets_at(&self, metering: &Metering, time: u64) -> Option<(Vec<Span>, bool)> {
        let mut books = self.usage.books.lock();
        let index = books.index(&metering.name);
        let sheets: Vec<_> = index.sheets().filter(|it| (it.span.start..it.reach).contains(&time)).collect();
        let calendar = metering.limit.window_at(time)?;
        let is_kept = metering.kept_until(&calendar) > self.now() && time >= index.forgotten_until();
        let own = Some(Span::of_calendar(&calendar)).filter(|_| is_kept);
        let mut spans: Vec<_> = sheets.iter().map(|sheet| sheet.span).chain(own).collect();
        spans.sort_unstable();
        spans.dedup();
        // Some of that time's sheets may be gone while others are still there.
        let is_incomplete = index.is_in_doubt()
            || time < index.forgotten_until()
            || sheets.iter().any(|sheet| !sheet.is_complete);
        (!spans.is_empty()).then_some((spans, is_incomplete))
    }

    /// Gives how many rows it has read, details included.
    async fn read_lines(
        &self,
        shard: &Shard,
        keys: &[CompactString],
        selection: &Selection<'_>,
        page: &mut Page,
    ) -> Result<usize, Unavailable> {
        let mut size = keys.len();
        for (key, row) in keys.iter().zip(self.use_store().rows(shard, keys).await?) {
            let Some(mut row) = row else { continue };
            let window = KeyWindow::of_row(shard.span, row.lag);
            if let Some(rest) = &mut row.rest {
                rest.details.retain(|(_, tokens)| selection.with_details && *tokens > 0);
                size += rest.details.len();
            }
            if window.range().contains(&selection.time) {
                page.lines.push(Line { key: key.clone(), window, row });
            }
        }
        Ok(size)
    }
}
