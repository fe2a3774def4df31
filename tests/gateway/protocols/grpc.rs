//! gRPC's use of HTTP/2: streams in both directions, and trailers.

use bytes::Bytes;
use h2::server::SendResponse;
use h2::{RecvStream, SendStream};
use http::{HeaderMap, Request, Response};
use tokio::runtime::Runtime;

use super::http2_client::{Http2, runtime};
use super::*;

/// Echoes a call's bytes and ends with trailers. `/a/Missing` has only trailers, and `/a/Flood` sends 4 MB.
fn echo_server() -> (String, Runtime) {
    let runtime = runtime();
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    runtime.spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            stream.set_nodelay(true).unwrap();
            tokio::spawn(async {
                let mut connection =
                    h2::server::Builder::new().max_concurrent_streams(100).handshake(stream).await?;
                while let Some((request, respond)) = connection.accept().await.transpose()? {
                    tokio::spawn(answer(request, respond));
                }
                Ok::<_, h2::Error>(())
            });
        }
    });
    (url, runtime)
}

async fn answer(mut request: Request<RecvStream>, mut respond: SendResponse<Bytes>) -> Result<(), h2::Error> {
    let head = Response::builder().header("content-type", "application/grpc");
    if request.uri().path() == "/a/Missing" {
        return respond.send_response(head.header("grpc-status", "5").body(()).unwrap(), true).map(drop);
    }
    let mut replies = respond.send_response(head.body(()).unwrap(), false)?;
    if request.uri().path() == "/a/Flood" {
        replies.send_data(vec![0; 4 << 20].into(), false)?;
    }
    while let Some(data) = request.body_mut().data().await.transpose()? {
        request.body_mut().flow_control().release_capacity(data.len())?;
        replies.send_data(data, false)?;
    }
    let mut trailers = HeaderMap::new();
    trailers.insert("grpc-status", 0.into());
    trailers.insert("seen-te", request.headers()["te"].clone());
    replies.send_trailers(trailers)
}

fn call(client: &Http2, method: &str) -> (Response<RecvStream>, SendStream<Bytes>) {
    let headers = [("content-type", "application/grpc+proto"), ("te", "trailers")];
    let (response, requests) = client.start("POST", &format!("/a/{method}"), &headers);
    (client.wait(response).unwrap(), requests)
}

#[track_caller]
fn assert_echoes(client: &Http2, (mut response, mut requests): (Response<RecvStream>, SendStream<Bytes>)) {
    for message in ["first", "second"] {
        requests.send_data(message.into(), false).unwrap();
        assert_eq!(client.read(response.body_mut()).unwrap().unwrap(), message);
    }
    requests.send_data(Bytes::new(), true).unwrap();
    assert_eq!(client.read_all(response.body_mut()).unwrap(), b"");
    let trailers = client.wait(response.body_mut().trailers()).unwrap().unwrap();
    assert_eq!([&trailers["grpc-status"], &trailers["seen-te"]], ["0", "trailers"]);
}

#[test]
fn calls_stream_both_ways_end_with_trailers_and_are_limited() {
    let (url, _server) = echo_server();
    let gateway =
        Tollgate::start(&(route_to(&url, "Limit=twice") + TWICE + "tollgate.server.body-timeout: 1ms"));
    let client = Http2::connect(gateway.port);
    assert_echoes(&client, call(&client, "Echo"));
    for status in ["5", "8"] {
        let (response, _requests) = call(&client, "Missing");
        assert_eq!(
            (response.status().as_u16(), response.headers()["grpc-status"].to_str().unwrap()),
            (200, status)
        );
        assert!(response.body().is_end_stream());
    }
}

#[test]
fn a_call_holds_its_slot_until_it_is_cancelled() {
    let (url, _server) = echo_server();
    let gateway = Tollgate::start(&(route_to(&url, "Limit=one") + ONE_SLOT));
    let client = Http2::connect(gateway.port);
    let is_refused = || call(&client, "Echo").0.headers().contains_key("grpc-status");
    let held = call(&client, "Echo");
    assert!(is_refused());
    drop(held);
    eventually("the slot is free", PATIENCE, || !is_refused());
}

#[test]
fn an_unreachable_upstream_is_unavailable() {
    let gateway = Tollgate::start(&route_to(&format!("http://127.0.0.1:{}", free_port()), ""));
    assert_eq!(call(&Http2::connect(gateway.port), "Echo").0.headers()["grpc-status"], "14");
}

#[test]
fn calls_that_last_or_are_not_read_hold_up_no_other() {
    let (url, _server) = echo_server();
    let gateway = Tollgate::start(&(route_to(&url, "") + "tollgate.workers: 1"));
    let [idle, active] = [(); 2].map(|()| Http2::connect(gateway.port));
    let _unread: Vec<_> = (0..8).map(|_| call(&idle, "Flood")).collect();
    assert_echoes(&active, call(&active, "Echo"));
    let _lasting: Vec<_> = (0..120).map(|_| call(&idle, "Echo")).collect();
    assert_echoes(&active, call(&active, "Echo"));
}
