//! The scripts on a real Redis against the memory store: seeded histories must get the same answers.

use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use compact_str::{CompactString, format_compact};
use fastrand::Rng;
use parking_lot::Mutex;
use tollgate_limit::{MAX_TOKENS, RedisOptions};

use super::memory::Memory;
use super::store::{Batch, Entries, Shard, Subject, UseStore, Write, Written};
use crate::fleet::redis::Redis;
use crate::limit::{Row, Span};

const HOUR: u64 = 3_600_000_000;

fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_micros() as u64
}

fn connect(server: &tollgate_testkit::Redis) -> Redis {
    Redis::new(RedisOptions::new("127.0.0.1", server.port())).unwrap()
}

fn row(rng: &mut Rng) -> Row {
    let used = if rng.u8(..30) == 0 { MAX_TOKENS as i64 } else { rng.i64(-20..100) };
    let plan = rng.choice([None, Some(""), Some("gold"), Some("金 plan: 2")]).unwrap().map(Into::into);
    let mut row = Row { used, lag: [rng.u64(..2) * HOUR, rng.u64(..3) * HOUR], plan, rest: None };
    if rng.bool() {
        row.set_estimate(now() + rng.u64(..4) * HOUR, rng.i64(-5..9));
        (row.rest_mut().uncounted, row.rest_mut().credits) = (rng.i64(-3..5), [rng.u64(..9), rng.u64(..5)]);
        let first = rng.u32(..150);
        let details =
            (first..first + rng.u32(..40)).map(|number| (format_compact!("/a b=%{number}"), rng.i64(-2..9)));
        row.rest_mut().details = details.collect();
    }
    row
}

/// An empty rest is the same as none.
fn plain(mut row: Row) -> Row {
    row.rest_mut();
    row
}

fn comparable(written: Written) -> Written {
    match written {
        Written::Done { rows, is_damaged } => {
            Written::Done { rows: rows.into_iter().map(plain).collect(), is_damaged }
        }
        behind => behind,
    }
}

fn write_of(shard: &Shard, (after, sequence): (u64, u64), rows: Vec<(CompactString, Row)>) -> Write {
    let batch = (!rows.is_empty()).then(|| Arc::new(Batch { sequence, rows }));
    Write { shard: shard.clone(), after, batch, until: now() + HOUR }
}

#[tokio::test]
async fn redis_keeps_rows_and_indexes_as_the_memory_store_does() {
    let server = tollgate_testkit::Redis::start();
    let (redis, memory) = (connect(&server), Mutex::<Memory>::default());
    let keys = ["a", "=a", "!until", "客户 1"].map(CompactString::from);
    for seed in 0..30 {
        let (mut rng, limit) = (Rng::with_seed(seed), format!("limit {{{seed}}}"));
        let (shard, mut sequences) = (Shard::of(&limit, Span { start: 1000, end: 9000 }, "a"), [0; 2]);
        for step in 0..40 {
            let writer = rng.usize(..2);
            let after = (sequences[writer] + rng.u64(..4) / 3).saturating_sub(rng.u64(..4) / 3);
            let chosen: Vec<_> = keys.iter().filter(|_| rng.bool()).cloned().collect();
            let write = write_of(
                &shard,
                (after, after + 1),
                chosen.into_iter().map(|key| (key, row(&mut rng))).collect(),
            );
            let expected = comparable(memory.write(["x", "y"][writer], &write, now()).await.unwrap());
            let found = comparable(redis.write(["x", "y"][writer], &write, now()).await.unwrap());
            assert_eq!(found, expected, "seed {seed}, step {step}");
            if write.batch.is_some() && after == sequences[writer] {
                sequences[writer] += 1;
            }

            let subjects = [Subject::Sheet(shard.span), Subject::Node("x".into()), Subject::Forgotten];
            let numbers = [now() + HOUR + rng.u64(..HOUR), rng.u64(..MAX_TOKENS), rng.u64(..2)];
            let entries = Entries::from([(rng.choice(subjects).unwrap(), numbers)]);
            let expected = memory.exchange(&limit, &entries, now()).await.unwrap();
            assert_eq!(
                redis.exchange(&limit, &entries, now()).await.unwrap(),
                expected,
                "seed {seed}, step {step}"
            );
        }
        let read = async |store: &dyn UseStore| {
            Vec::from_iter(store.rows(&shard, &keys).await.unwrap().into_iter().map(|row| row.map(plain)))
        };
        assert_eq!(read(&redis).await, read(&memory).await, "seed {seed}");
    }
}

#[tokio::test]
async fn a_shard_that_loses_one_of_its_hashes_neither_drops_use_nor_counts_it_twice() {
    let server = tollgate_testkit::Redis::start();
    let (redis, shard) = (connect(&server), Shard::of("q", Span { start: 1000, end: 9000 }, "a"));
    let ten =
        |after| write_of(&shard, (after, after + 1), vec![("a".into(), Row { used: 10, ..Row::default() })]);
    let totals = redis.key(&format!("use:{{q:1-9:{}}}", shard.number));
    redis.write("x", &ten(0), now()).await.unwrap();

    redis.command("DEL", &[&totals]).await.unwrap();
    assert_eq!(redis.write("x", &ten(1), now()).await.unwrap(), Written::Behind(0));
    redis.write("x", &ten(0), now()).await.unwrap();

    redis.command("DEL", &[&format!("{totals}:writers")]).await.unwrap();
    let Written::Done { rows, is_damaged } = redis.write("x", &ten(1), now()).await.unwrap() else {
        panic!()
    };
    assert_eq!((rows[0].used, rows[0].counted(), is_damaged), (20, 10, true));
}
