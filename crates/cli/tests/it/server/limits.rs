//! Requests that are too large, too deep or too slow, and a full disk.

use std::io::{Read, Write};
use std::net::TcpStream;

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::json;

use crate::support::{ADMIN_TOKEN, DEADLINE, Serve, Site};

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn a_request_past_a_limit_is_refused_and_holds_up_no_other() {
    let site = Site::new();
    let server = Serve::start(&site);
    let begin = |rest: &str| {
        let mut stream = TcpStream::connect(("127.0.0.1", server.port)).unwrap();
        let head = format!("POST /api/v1/tokens HTTP/1.1\r\nhost: h\r\nauthorization: Bearer {ADMIN_TOKEN}\r\n");
        stream.write_all((head + rest).as_bytes()).and_then(|()| stream.set_read_timeout(Some(DEADLINE))).unwrap();
        stream
    };
    let answer = |mut stream: TcpStream| {
        let mut text = String::new();
        stream.read_to_string(&mut text).map(|_| text).unwrap()
    };
    let (slow_head, slow_body) = (begin(""), begin("content-length: 100\r\n\r\n{"));

    assert!(answer(begin("content-length: 9999999999\r\n\r\n")).starts_with("HTTP/1.1 413"));
    let spaces = " ".repeat(3 << 20);
    assert!(
        answer(begin(&format!("transfer-encoding: chunked\r\n\r\n300000\r\n{spaces}"))).starts_with("HTTP/1.1 413")
    );
    let packed = [("content-encoding", "gzip")];
    for (headers, body, status, words) in [
        (&[][..], spaces.clone().into_bytes(), 413, "over 2 MB"),
        (&packed, gzip(&spaces.as_bytes()[..1 << 20]).repeat(200), 413, "after decompression"),
        (&packed, b"{}".into(), 400, "not valid gzip"),
        (&[("content-encoding", "br")], b"{}".into(), 415, "gzip"),
        (&[], "[".repeat(100_000).into(), 400, "nested"),
        (&[], b"{\"name\": \"\xff\"}".into(), 400, "not valid JSON"),
        (&[], b"[]".into(), 422, "not a JSON object"),
    ] {
        let problem = server.send("POST", "tokens", headers, body).is(status);
        assert!(problem["detail"].as_str().unwrap().contains(words), "{problem}");
    }
    server.send("POST", "tokens", &packed, gzip(br#"{"name": "packed", "scope": "query"}"#)).is(201);

    assert!(answer(slow_body).contains("arrives too slowly"));
    assert!(!answer(slow_head).contains("200"));
}

#[test]
fn a_full_disk_refuses_a_change_and_loses_nothing() {
    let site = Site::new();
    let server = Serve::run(site.call("serve --listen 127.0.0.1:0").file_size_limit(1 << 20));
    server.create("sources", json!({"name": "kept", "url": "a.csv"}));
    let large = json!({"name": "large", "url": "airbyte:source-faker", "config": {"text": "x".repeat(1 << 20)}});
    assert!(server.post("sources", large.clone()).is(507)["hint"].as_str().unwrap().contains("disk space"));
    assert_eq!(server.get("sources").is(200).as_array().unwrap().len(), 1);
    server.kill();
    let server = Serve::start(&site);
    server.get("sources/kept").is(200);
    server.create("sources", large);
}
