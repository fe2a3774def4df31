//! One connection to Nacos: calls that we make, and a stream on which it pushes.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use h2::SendStream;
use h2::client::{ResponseFuture, SendRequest};
use serde_json::{Value as Json, json};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::login::Login;
use super::wire::{self, Message, Messages};
use super::{Cluster, Member};
use crate::transport::{Address, Error};

/// The server has not tied this connection to a stream of pushes: not yet, or no longer.
pub(super) const UNREGISTERED: i64 = 301;
const STREAM_WINDOW: u32 = 1 << 20;

pub(super) struct Session<'a> {
    cluster: &'a Cluster,
    member: Member,
    sender: SendRequest<Bytes>,
    client_ip: String,
    login: Login,
    is_set_up: bool,
    pushes: Option<mpsc::Receiver<Message>>,
    /// The server's request that we connect anew, once it has come.
    reset: watch::Sender<Option<Json>>,
    tasks: JoinSet<Result<(), Error>>,
}

impl<'a> Session<'a> {
    pub(super) async fn connect(cluster: &'a Cluster, member: Member) -> Result<Self, Error> {
        let (stream, client_ip) = timeout(cluster.timeout, member.grpc.connect(true)).await??;
        let mut builder = h2::client::Builder::new();
        // Pushes that wait to be read must leave room for the answer to a call.
        builder.initial_window_size(STREAM_WINDOW).initial_connection_window_size(4 * STREAM_WINDOW);
        let (sender, connection) = timeout(cluster.timeout, builder.handshake(stream)).await??;
        let mut tasks = JoinSet::new();
        tasks.spawn(async { Ok(connection.await?) });
        let (client_ip, login, reset) = (client_ip.to_string(), Login::default(), watch::Sender::default());
        Ok(Self { cluster, member, sender, client_ip, login, is_set_up: false, pushes: None, reset, tasks })
    }

    /// `module` is `naming` or `config`.
    pub(super) async fn set_up(&mut self, module: &str) -> Result<(), Error> {
        timeout(self.cluster.timeout, self.register(module)).await??;
        self.is_set_up = true;
        Ok(())
    }

    async fn register(&mut self, module: &str) -> Result<(), Error> {
        self.exchange("ServerCheckRequest", json!({})).await?;
        let (response, mut stream) = self.start("/BiRequestStream/requestBiStream").await?;
        let setup = json!({
            "clientVersion": concat!("Tollgate:v", env!("CARGO_PKG_VERSION")),
            "tenant": self.cluster.namespace,
            "labels": {"source": "sdk", "module": module, "AppName": self.cluster.application},
        });
        stream.send_data(self.encode("ConnectionSetupRequest", &setup), false)?;
        let (push, pushes) = mpsc::channel(64);
        self.pushes = Some(pushes);
        self.tasks.spawn(receive_pushes(response, stream, push, self.reset.clone()));
        // Not every server acknowledges the setup, so ask until it has taken effect.
        loop {
            match self.exchange("HealthCheckRequest", json!({})).await {
                Err(Error::Refused { code: UNREGISTERED, .. }) => {}
                outcome => return outcome.map(drop),
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }

    pub(super) fn address(&self) -> &Address {
        &self.member.grpc
    }

    pub(super) fn is_set_up(&self) -> bool {
        self.is_set_up
    }

    pub(super) fn reset(&self) -> Option<Json> {
        self.reset.borrow().clone()
    }

    /// Keeps the connection until the server has ended its stream, and so has read all that we sent.
    pub(super) fn close(self) -> impl Future<Output = ()> + use<> {
        let (mut tasks, patience) = (self.tasks, self.cluster.timeout);
        async move { drop(timeout(patience, tasks.join_next()).await) }
    }

    /// Makes one request, logged in if there are credentials. A reset cuts it short.
    pub(super) async fn call(&mut self, kind: &str, body: Json) -> Result<Json, Error> {
        let mut reset = self.reset.subscribe();
        tokio::select! {
            biased;
            _ = reset.wait_for(Option::is_some) => Err(Error::Closed),
            outcome = self.call_logged_in(kind, body) => outcome,
        }
    }

    async fn call_logged_in(&mut self, kind: &str, body: Json) -> Result<Json, Error> {
        self.login.renew_if_due(self.cluster, &self.member.http).await;
        let mut outcome = timeout(self.cluster.timeout, self.exchange(kind, body)).await?;
        if let Err(Error::Refused { code: 401 | 403, message }) = &mut outcome {
            self.login.rejected();
            if let Some(failure) = &self.login.failure {
                *message = format!("logging in with spring.cloud.nacos.username failed ({failure})");
            } else if self.cluster.credentials.is_none() {
                *message = "it wants spring.cloud.nacos.username and password".into();
            }
        }
        outcome
    }

    /// The next push, which has been acknowledged. Cancelling the wait loses none.
    pub(super) async fn pushed(&mut self) -> Result<Message, Error> {
        self.pushes.as_mut().ok_or(Error::Closed)?.recv().await.ok_or(Error::Closed)
    }

    async fn exchange(&mut self, kind: &str, body: Json) -> Result<Json, Error> {
        let (response, mut stream) = self.start("/Request/request").await?;
        stream.send_data(self.encode(kind, &body), true)?;
        let mut messages = Messages::of(response).await?;
        let answer = messages.next().await?.body;
        messages.finish().await?;
        if answer["resultCode"] == 200 {
            return Ok(answer);
        }
        let mut message = answer["message"].as_str().unwrap_or_default().to_owned();
        if let Some(token) = &self.login.token {
            message = message.replace(token, "<token>");
        }
        let message = message.chars().filter(|character| !character.is_control()).take(200).collect();
        Err(Error::Refused { code: answer["errorCode"].as_i64().unwrap_or_default(), message })
    }

    async fn start(&mut self, method: &str) -> Result<(ResponseFuture, SendStream<Bytes>), Error> {
        let scheme = if self.member.grpc.tls { "https" } else { "http" };
        let request = http::Request::post(format!("{scheme}://{}{method}", self.member.grpc))
            .header("content-type", "application/grpc")
            .header("te", "trailers")
            .body(())?;
        Ok(self.sender.clone().ready().await?.send_request(request, false)?)
    }

    fn encode(&self, kind: &str, body: &Json) -> Bytes {
        let mut headers = BTreeMap::from([("app".to_owned(), self.cluster.application.clone())]);
        headers.extend(self.login.token.clone().map(|token| ("accessToken".to_owned(), token)));
        wire::encode(kind, body, &self.client_ip, headers)
    }
}

async fn receive_pushes(
    response: ResponseFuture,
    mut stream: SendStream<Bytes>,
    push: mpsc::Sender<Message>,
    reset: watch::Sender<Option<Json>>,
) -> Result<(), Error> {
    let mut messages = Messages::of(response).await?;
    loop {
        let message = messages.next().await?;
        let Some(subject) = message.kind.strip_suffix("Request") else { continue };
        let answer = json!({"resultCode": 200, "errorCode": 0, "requestId": message.body["requestId"]});
        let answer = wire::encode(&format!("{subject}Response"), &answer, "", BTreeMap::new());
        // Waiting for room keeps a server that never reads from filling our memory with answers.
        stream.reserve_capacity(answer.len());
        while stream.capacity() == 0 {
            std::future::poll_fn(|context| stream.poll_capacity(context)).await.ok_or(Error::Closed)??;
        }
        // The server is shedding connections, or shutting down.
        if subject == "ConnectReset" {
            reset.send_replace(Some(message.body));
            drop(push);
            stream.send_data(answer, true)?;
            return messages.finish().await;
        }
        stream.send_data(answer, false)?;
        if push.send(message).await.is_err() {
            return Ok(());
        }
    }
}
