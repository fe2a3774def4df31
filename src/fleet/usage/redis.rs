//! Use as Redis keeps it. docs/stored-format.md describes the keys.

use std::fmt::Write as _;

use compact_str::CompactString;
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::store::{Entries, Reply, Shard, Subject, UseStore, Write, Written};
use crate::fleet::redis::{Redis, Unavailable, number};
use crate::limit::row::{Estimates, Rest};
use crate::limit::{Row, Span};
use crate::message::path::RESERVED;

/// A shard's totals, and everything else about its rows and writers.
fn keys_of(redis: &Redis, Shard { limit, span, number }: &Shard) -> [String; 2] {
    let key =
        redis.key(&format!("use:{{{}:{}:{number}}}", utf8_percent_encode(limit, RESERVED), span_text(*span)));
    [key.clone(), key + ":writers"]
}

fn span_text(span: Span) -> String {
    format!("{}-{}", span.start / 1000, span.end / 1000)
}

fn subject_text(subject: &Subject) -> String {
    match subject {
        Subject::Sheet(span) => format!("sheet:{}", span_text(*span)),
        Subject::Node(id) => format!("node:{id}"),
        Subject::Forgotten => "forgotten:".into(),
    }
}

/// An entry that a later release wrote, and that this one cannot read, is passed over.
fn read_entry(field: &str, value: &str) -> Option<(Subject, [u64; 3])> {
    let micros = |text: &str| text.parse::<u64>().ok()?.checked_mul(1000);
    let subject = match field.split_once(':')? {
        ("sheet", span) => {
            let (start, end) = span.split_once('-')?;
            Subject::Sheet(Span { start: micros(start)?, end: micros(end)? })
        }
        ("node", id) => Subject::Node(id.into()),
        ("forgotten", _) => Subject::Forgotten,
        _ => return None,
    };
    let mut numbers = value.split(' ').map(|text| text.parse().ok());
    Some((subject, [numbers.next()??, numbers.next()??, numbers.next()??]))
}

/// A row's nine numbers and its plan, and its details.
fn row_texts(row: &Row) -> [String; 2] {
    let ([start, end], mut details) = (row.lag, String::new());
    let mut text = match row.rest.as_deref() {
        None => format!("{start} {end} 0 0 0 0 0 0 0 "),
        Some(Rest { uncounted, estimates: [even, odd], credits: [spent, refunded], details: values }) => {
            for (value, tokens) in values {
                let _ = write!(details, "{}={tokens} ", utf8_percent_encode(value, NON_ALPHANUMERIC));
            }
            format!(
                "{start} {end} {spent} {refunded} {uncounted} {} {} {} {} ",
                even.hour, even.tokens, odd.hour, odd.tokens
            )
        }
    };
    row.plan.iter().for_each(|plan| text.extend([":", plan]));
    [text, details]
}

/// A total with nothing beside it was written by a release that kept no more, so no quota is known to count it.
fn read_row(used: &str, text: &str, details: &str) -> Option<Row> {
    let mut row = Row { used: used.parse().ok()?, ..Row::default() };
    let mut rest = Rest { uncounted: row.used, ..Rest::default() };
    if !text.is_empty() {
        let mut parts = text.splitn(10, ' ');
        let mut next = || parts.next()?.parse::<i64>().ok();
        row.lag = [next()? as u64, next()? as u64];
        (rest.credits, rest.uncounted) = ([next()? as u64, next()? as u64], next()?);
        for estimates in &mut rest.estimates {
            *estimates = Estimates { hour: next()? as u64, tokens: next()? };
        }
        row.plan = parts.next()?.strip_prefix(':').map(Into::into);
    }
    for detail in details.split_whitespace() {
        let (value, tokens) = detail.split_once('=')?;
        rest.details.push((percent_decode_str(value).decode_utf8_lossy().into(), tokens.parse().ok()?));
    }
    row.rest = (rest != Rest::default()).then(|| Box::new(rest));
    Some(row)
}

fn unreadable() -> Unavailable {
    Unavailable("it holds use in another form".into())
}

impl UseStore for Redis {
    fn write<'s>(&'s self, writer: &'s str, write: &'s Write, now: u64) -> Reply<'s, Written> {
        Box::pin(async move {
            let sequence = write.batch.as_ref().map_or(0, |batch| batch.sequence);
            let numbers = [write.after, sequence, write.until / 1000 + 1000, now.min(write.until) / 1000];
            let mut arguments: Vec<_> =
                [writer.into()].into_iter().chain(numbers.map(|it| it.to_string())).collect();
            for (key, row) in write.batch.iter().flat_map(|batch| &batch.rows) {
                arguments.extend([key.to_string(), row.used.to_string()].into_iter().chain(row_texts(row)));
            }
            let reply =
                self.script(include_str!("../lua/use.lua"), &keys_of(self, &write.shard), &arguments).await?;
            match reply.split_first() {
                Some((word, rest)) if word == "behind" => Ok(Written::Behind(number(rest.first())?)),
                Some((word, rest)) => {
                    // A row that cannot be read must not hold up the rest of its shard.
                    let rows = rest.as_chunks().0.iter().map(|[used, text]| read_row(used, text, ""));
                    Ok(Written::Done {
                        rows: rows.map(Option::unwrap_or_default).collect(),
                        is_damaged: word == "damaged",
                    })
                }
                None => Err(unreadable()),
            }
        })
    }

    fn keys<'s>(&'s self, shard: &'s Shard, from: u64) -> Reply<'s, (Vec<CompactString>, u64)> {
        Box::pin(async move {
            let (next, found) = self.scan(&keys_of(self, shard)[0], from).await?;
            Ok((found.into_iter().map(|[key, _]| key.into()).collect(), next))
        })
    }

    fn rows<'s>(&'s self, shard: &'s Shard, keys: &'s [CompactString]) -> Reply<'s, Vec<Option<Row>>> {
        Box::pin(async move {
            let arguments: Vec<_> = keys.iter().map(ToString::to_string).collect();
            let reply =
                self.script(include_str!("../lua/rows.lua"), &keys_of(self, shard), &arguments).await?;
            let read = |[used, text, details]: &[String; 3]| match used.as_str() {
                "" => Ok(None),
                _ => read_row(used, text, details).map(Some).ok_or_else(unreadable),
            };
            reply.as_chunks().0.iter().map(read).collect()
        })
    }

    fn exchange<'s>(&'s self, limit: &'s str, entries: &'s Entries, now: u64) -> Reply<'s, Entries> {
        Box::pin(async move {
            let key = self.key(&format!("sheets:{{{}}}", utf8_percent_encode(limit, RESERVED)));
            let mut arguments = vec![now.to_string()];
            for (subject, [until, first, second]) in entries {
                arguments.extend([subject_text(subject), format!("{until} {first} {second}")]);
            }
            let reply = self.script(include_str!("../lua/sheets.lua"), &[key], &arguments).await?;
            Ok(reply.as_chunks().0.iter().filter_map(|[field, value]| read_entry(field, value)).collect())
        })
    }
}
