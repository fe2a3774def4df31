//! A consumer of the Redis Stream `jobs`. However many run, together they handle 20 jobs a second.
//!
//! ```sh
//! redis-cli -r 200 XADD jobs '*' task resize
//! cargo run -p tollgate-limit --example stream_consumer &
//! cargo run -p tollgate-limit --example stream_consumer
//! ```
//!
//! `REDIS_URL` says where Redis is. A consumer stops when no job is left.

use std::error::Error;
use std::pin::pin;
use std::time::{Duration, UNIX_EPOCH};

use futures_util::{StreamExt, stream};
use redis::RedisResult;
use redis::aio::MultiplexedConnection;
use tollgate_limit::{Algorithm, Limit, Limiter, OnFailure, Rate, RedisOptions, Store};

#[tokio::main(flavor = "current_thread")]
pub(crate) async fn main() -> Result<(), Box<dyn Error>> {
    let url = std::env::var("REDIS_URL").unwrap_or_else(|_| "redis://127.0.0.1:6379".into());

    // Jobs can wait, so in an outage the consumers pause instead of guessing their shares.
    let options = RedisOptions::from_url(&url)?.timeout(Duration::from_secs(1));
    let store = Store::builder().on_failure(OnFailure::Deny).redis(options)?;
    let limit = Limit::new("jobs", Algorithm::TokenBucket { rate: Rate::per_second(20), burst: 1 })?;
    let limiter = Limiter::new(store.clone(), limit);

    let config = redis::AsyncConnectionConfig::new().set_response_timeout(Some(Duration::from_secs(10)));
    let mut redis = redis::Client::open(url)?.get_multiplexed_async_connection_with_config(&config).await?;
    match redis::cmd("XGROUP")
        .arg(&["CREATE", "jobs", "workers", "0", "MKSTREAM"])
        .exec_async(&mut redis)
        .await
    {
        Err(error) if error.code() != Some("BUSYGROUP") => return Err(error.into()),
        _ => {}
    }

    let jobs = stream::unfold(redis.clone(), async |mut redis| {
        next_job(&mut redis).await.transpose().map(|job| (job, redis))
    });
    let mut paced = pin!(limiter.pace("all", jobs));
    while let Some(job) = paced.next().await {
        let job = job?;
        println!("handled {job} at {}", UNIX_EPOCH.elapsed()?.as_millis());
        redis::cmd("XACK").arg(&["jobs", "workers", &job]).exec_async(&mut redis).await?;
    }
    store.close().await;
    Ok(())
}

/// The id of a job that no other consumer has.
async fn next_job(redis: &mut MultiplexedConnection) -> RedisResult<Option<String>> {
    type StreamEntry = (String, Vec<String>);
    type Streams = [(String, [StreamEntry; 1]); 1];
    let consumer = std::process::id().to_string();
    let arguments = ["GROUP", "workers", &consumer, "COUNT", "1", "STREAMS", "jobs", ">"];
    let reply: Option<Streams> = redis::cmd("XREADGROUP").arg(&arguments).query_async(redis).await?;
    Ok(reply.map(|[(_, [(id, _)])]| id))
}
