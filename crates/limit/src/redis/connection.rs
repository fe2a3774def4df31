//! One connection to one server.

use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::FutureExt;
use redis::aio::MultiplexedConnection;
use redis::{Cmd, FromRedisValue, RedisError, Value};

use super::errors::{is_read_only, is_reply};
use super::options::Address;

pub(super) struct Connection {
    pub(super) address: Address,
    server: MultiplexedConnection,
    /// For each of the scripts, whether it has run here, so that a miss after that means a flush.
    pub(super) has_run: [AtomicBool; 3],
    is_closed: AtomicBool,
}

pub(super) enum SendError {
    /// The connection had ended before, so nothing was sent.
    Closed,
    Failed(RedisError),
}

impl Connection {
    pub(super) fn new(address: Address, server: MultiplexedConnection) -> Self {
        Self { address, server, has_run: Default::default(), is_closed: AtomicBool::new(false) }
    }

    pub(super) fn is_closed(&self) -> bool {
        self.is_closed.load(Ordering::Relaxed)
    }

    /// Keeps it from being chosen again. Calls that are on it go on.
    pub(super) fn close(&self) {
        self.is_closed.store(true, Ordering::Relaxed);
    }

    /// `asking` admits the command to a Cluster slot that the server is importing.
    pub(super) async fn send<T: FromRedisValue>(&self, command: &Cmd, asking: bool) -> Result<T, SendError> {
        let mut reply = pin!(async {
            let mut server = self.server.clone();
            if !asking {
                return command.query_async(&mut server).await;
            }
            let mut pipeline = redis::pipe();
            pipeline.ignore_errors().cmd("ASKING").add_command(command.clone());
            let (_, reply): (Value, Value) = pipeline.query_async(&mut server).await?;
            Ok::<T, RedisError>(redis::from_redis_value(reply.extract_error()?)?)
        });
        // Only a connection whose task has ended fails without waiting.
        let result = match reply.as_mut().now_or_never() {
            Some(Err(error)) if error.is_connection_dropped() => Err(SendError::Closed),
            Some(result) => result.map_err(SendError::Failed),
            None => reply.await.map_err(SendError::Failed),
        };
        match &result {
            Ok(_) => {}
            // A replica stays one, while a new connection to the same name may lead to the master.
            Err(SendError::Failed(error)) if is_reply(error) && !is_read_only(error) => {}
            Err(_) => self.close(),
        }
        result
    }
}
