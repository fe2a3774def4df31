//! Costs that are settled from the response's body.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value, json};

use super::manual::RECIPES;
use crate::support::*;

const EVENTS: &str = "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\n";

/// Answers one request as OpenAI or Anthropic would, with 9,000 tokens used.
fn answer(mut stream: TcpStream) {
    let mut reader = BufReader::new(&stream);
    let head: Vec<_> =
        (&mut reader).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
    let header = |name: &str| {
        head.iter().find_map(|line| Some(line.to_lowercase().strip_prefix(name)?.trim().to_owned()))
    };
    let mut body = vec![0; header("content-length:").map_or(0, |length| length.parse().unwrap())];
    reader.read_exact(&mut body).unwrap();
    let (asked, usage) = (
        serde_json::from_slice(&body).unwrap_or(Value::Null),
        json!({"prompt_tokens": 8000, "completion_tokens": 1000}),
    );
    let events = if head[0].contains("/v1/messages") {
        let message = json!({"id": "1", "role": "assistant", "content": [], "usage": {"input_tokens": 8000, "output_tokens": 1}});
        let events = [
            json!({"type": "message_start", "message": message}),
            json!({"type": "message_delta", "delta": {}, "usage": {"output_tokens": 1000}}),
            json!({"type": "message_stop"}),
        ];
        events.map(|event| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap())).concat()
    } else if asked["stream"] == true {
        let usage = asked["stream_options"].as_object().map(|_| usage);
        let chunks = [
            json!({"choices": [{"delta": {"content": "你好"}}], "usage": null}),
            json!({"choices": [], "usage": usage}),
        ];
        format!("data: {}\n\ndata: {}\n\ndata: [DONE]\n\n", chunks[0], chunks[1])
    } else {
        assert_eq!(header("accept-encoding:").unwrap(), "gzip, deflate");
        let whole = json!({"choices": [{"message": {"content": "你好"}}], "usage": usage});
        let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
        write!(gzip, "{}", if asked.is_null() { json!({"data": [{"id": "m"}]}) } else { whole }).unwrap();
        let body = gzip.finish().unwrap();
        let fields = "content-type: application/json\r\ncontent-encoding: gzip\r\nconnection: close";
        write!(stream, "HTTP/1.1 200 OK\r\n{fields}\r\ncontent-length: {}\r\n\r\n", body.len()).unwrap();
        return stream.write_all(&body).unwrap();
    };
    stream.set_nodelay(true).unwrap();
    [EVENTS, &events].concat().as_bytes().chunks(7).for_each(|piece| _ = stream.write_all(piece));
}

fn await_use(node: &Node, key: &str, tokens: u64) {
    let used = || 100_000 - node.read(&format!("/api/limits/llm/keys/{key}"))["remaining"].as_u64().unwrap();
    eventually(&format!("{key} has used {tokens}"), PATIENCE, || used() == tokens);
}

#[test]
fn the_recipe_works_with_the_real_clients() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || listener.incoming().flatten().for_each(answer));
    let recipe = snippets(RECIPES).into_iter().find(|snippet| snippet.contains("prompt_tokens")).unwrap();
    // A refill would blur the counts.
    let recipe = recipe
        .replace("127.0.0.1:8000", &address)
        .replace("rate: 100000/min", "rate: 1/day\n      burst: 100000");
    on_both_stores(|store| {
        let node = Node::start(&format!("{store}{recipe}"));
        let seen = python("tests/python/llm_client.py", &[&format!("http://127.0.0.1:{}", node.port)]);
        let seen: Value = serde_json::from_str(&seen).unwrap();
        assert_eq!([&seen["whole"], &seen["streamed"], &seen["models"][0]], ["你好", "你好", "m"]);
        assert_eq!(seen["output_tokens"], 1000);
        for (key, tokens) in [
            ("Bearer%20whole", 9000),
            ("Bearer%20stream", 9000),
            ("Bearer%20anthropic", 9000),
            ("Bearer%20silent", 500),
            ("Bearer%20models", 0),
        ] {
            await_use(&node, key, tokens);
        }
        assert_eq!(node.metric("tollgate_unsettled_total{limit=\"llm\",reason=\"no_usage\"}"), 1);

        let (spent, hopeless) = (&seen["spent"], &seen["hopeless"]);
        assert!(
            spent["code"] == "rate_limit_exceeded" && spent["headers"]["retry-after"].is_string(),
            "{spent}"
        );
        assert!(
            hopeless["text"]
                .as_str()
                .unwrap()
                .contains("costs 200000, but the limit llm allows at most 100000")
        );
        assert_eq!((&hopeless["retries"], &hopeless["headers"]["retry-after"]), (&json!("0"), &Value::Null));
        assert_eq!(hopeless["headers"]["ratelimit"], "\"llm\";r=100000");
    });
}

#[test]
fn a_stream_is_not_held_back_and_one_that_is_left_keeps_its_estimate() {
    let upstream = scripted(|_, stream| {
        let _ = write!(stream.get_mut(), "{EVENTS}data: {{\"n\": 70}}\n\n");
        let _ = stream.read(&mut [0]);
        false
    });
    on_both_stores(|store| {
        let node = Node::start(&format!(
            "{store}tollgate.access-log.path: access.log
tollgate.routes: [{{id: llm, uri: '{upstream}', predicates: [Path=/**], filters: [Limit=llm]}}]
tollgate.limits.llm: {{key: '{{query.cost}}', rate: 1/day, burst: 100000, cost: '{{query.cost}}', settle: {{json: n}}}}"
        ));
        for (estimate, charged) in [(500, 500), (20, 70)] {
            let mut client = TcpStream::connect(("127.0.0.1", node.port)).unwrap();
            client.set_read_timeout(Some(PATIENCE)).unwrap();
            write!(client, "GET /?cost={estimate} HTTP/1.1\r\nhost: a\r\n\r\n").unwrap();
            assert!(BufReader::new(client).lines().any(|line| line.unwrap().starts_with("data:")));
            await_use(&node, &estimate.to_string(), charged);
        }
        node.await_metric("tollgate_unsettled_total{limit=\"llm\",reason=\"cut_short\"} 2");
        let log = || std::fs::read_to_string(node.folder.path("access.log")).unwrap();
        eventually("the log has the true cost", PATIENCE, || log().contains("\"cost\":20,\"true_cost\":70"));
    });
}
