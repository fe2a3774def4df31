//! Trading a user name and password for a token, which Nacos does only over HTTP.

use std::time::{Duration, Instant};

use http::StatusCode;
use http::header::CONTENT_TYPE;
use serde_json::Value as Json;
use url::form_urlencoded;

use super::Cluster;
use crate::keys::Secret;
use crate::transport::{Address, Error};

/// Checking a password is slow by design.
const LEAST_TIMEOUT: Duration = Duration::from_secs(10);
const RETRY_AFTER: Duration = Duration::from_secs(5);

/// A token, or the reason for having none. A server with authentication off may fail a login and still serve.
#[derive(Default)]
pub(super) struct Login {
    pub(super) token: Option<String>,
    pub(super) failure: Option<Error>,
    /// When the last attempt was made, and how long its outcome stands.
    attempt: Option<(Instant, Duration)>,
}

impl Login {
    pub(super) async fn renew_if_due(&mut self, cluster: &Cluster, address: &Address) {
        let Some((username, Secret(password))) = &cluster.credentials else { return };
        if self.attempt.is_some_and(|(made, stands)| made.elapsed() < stands) {
            return;
        }
        let form = form_urlencoded::Serializer::new(String::new())
            .extend_pairs([("username", username), ("password", password)])
            .finish();
        let stands = match log_in(cluster, address, form).await {
            Ok((token, lifetime)) => {
                (self.token, self.failure) = (Some(token), None);
                lifetime / 2
            }
            Err(error) => {
                self.failure = Some(error);
                Duration::from_secs(60)
            }
        };
        self.attempt = Some((Instant::now(), stands));
    }

    /// The server did not accept the token, or wanted one.
    pub(super) fn rejected(&mut self) {
        self.attempt = self.attempt.map(|(made, stands)| (made, stands.min(RETRY_AFTER)));
    }
}

async fn log_in(cluster: &Cluster, address: &Address, form: String) -> Result<(String, Duration), Error> {
    let post = |path: &str| {
        let request = http::Request::post(format!("{}{path}", cluster.context_path));
        let request = request.header(CONTENT_TYPE, "application/x-www-form-urlencoded");
        address.fetch(request, form.clone(), cluster.timeout.max(LEAST_TIMEOUT))
    };
    let answer = match post("/v3/auth/user/login").await {
        // Servers before 3.0 say "no such path" in several ways.
        Err(Error::Status(status)) if status != StatusCode::UNAUTHORIZED => {
            post("/v1/auth/users/login").await
        }
        answer => answer,
    };
    let answer: Json = serde_json::from_slice(&answer?).unwrap_or_default();
    let token = answer["accessToken"].as_str().ok_or(Error::Unreadable("it holds no token"))?;
    Ok((token.to_owned(), Duration::from_secs(answer["tokenTtl"].as_u64().unwrap_or(600).max(1))))
}
