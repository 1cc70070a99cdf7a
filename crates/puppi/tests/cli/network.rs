//! S3 behind a line that is slow, busy or dropped, and clients of the server that stall.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::json;

use crate::harness::*;
use crate::serve::Served;
use crate::servers::*;

/// Passes each request on to S3. `edit` gets its head, in lower case, and the answer.
fn proxy(edit: impl Fn(&str, Vec<u8>) -> Vec<u8> + Send + Sync + 'static) -> String {
    let (listener, server) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), variable("AWS_ENDPOINT_URL").replace("http://", ""));
    let url = format!("http://{}", listener.local_addr().unwrap());
    let edit = Arc::new(edit);
    std::thread::spawn(move || {
        for mut near in listener.incoming().flatten() {
            let (server, edit) = (server.clone(), edit.clone());
            // A client can open a connection and send nothing, which must not keep others waiting.
            std::thread::spawn(move || -> io::Result<()> {
                let (mut head, mut byte, mut answer) = (String::new(), [0], Vec::new());
                while !head.ends_with("\r\n\r\n") {
                    near.read_exact(&mut byte).map(|()| head.push(byte[0].into()))?;
                }
                let mut far = TcpStream::connect(&server)?;
                write!(far, "{}connection: close\r\n\r\n", &head[..head.len() - 2])?;
                far.read_to_end(&mut answer)?;
                near.write_all(&edit(&head.to_lowercase(), answer))
            });
        }
    });
    url
}

fn reading(pattern: &str, endpoint: String) -> (Project, Output) {
    let project = Project::new(&format!(r#"source({{ key: "a", file: "{}" }});"#, in_bucket(pattern)));
    let output = Output::of(project.command("run").env("AWS_ENDPOINT_URL", endpoint));
    (project, output)
}

fn numbers(count: usize) -> String {
    itertools::join(["v".to_owned()].into_iter().chain((0..count).map(|number| number.to_string())), "\n")
}

#[test]
fn a_download_goes_on_through_a_busy_server_and_dropped_connections() {
    let (key, asked) = (format!("{}/a.csv", unique_name()), Arc::new(AtomicUsize::new(0)));
    put_object(&key, &numbers(1000));
    let count = asked.clone();
    let endpoint = proxy(move |_, mut answer| {
        if count.fetch_add(1, Ordering::SeqCst) < 8 {
            return b"HTTP/1.1 503 Slow Down\r\nconnection: close\r\ncontent-length: 0\r\n\r\n".to_vec();
        }
        answer.truncate(answer.windows(4).position(|own| own == b"\r\n\r\n").unwrap() + 4 + 1000);
        answer
    });
    let (project, output) = reading(&key, endpoint);
    output.exits(0);
    assert_eq!(project.query("select count(*) as n, sum(v) as sum from a"), json!([{ "n": 1000, "sum": 499_500 }]));
    assert!(asked.load(Ordering::SeqCst) > 11);
}

#[test]
fn an_object_that_changes_between_its_listing_and_its_download_fails_the_attempt() {
    let key = format!("{}/a.csv", unique_name());
    put_object(&key, "v\n1\n");
    let own = key.clone();
    let endpoint = proxy(move |head, answer| {
        if head.contains("list-type=2") {
            put_object(&own, "v\n2\n");
        }
        answer
    });
    reading(&key.replace("a.csv", "*.csv"), endpoint).1.exits(1).says("a.csv changed while it was read");
}

#[test]
fn markers_and_odd_keys_fail_no_glob_that_they_do_not_match() {
    let folder = unique_name();
    put_object(&format!("{folder}/a.csv"), "v\n1\n");
    put_object(&format!("{folder}/_SUCCESS"), "");
    // The test server has folders of its own, and so cannot hold these keys.
    let odd = ["sub/", "logs//b.txt", "../c&#x9;.txt"].map(|key| {
        format!("<Contents><Key>{folder}/{key}</Key><LastModified>2025-01-01T00:00:00Z</LastModified><Size>0</Size></Contents>")
    });
    let endpoint = proxy(move |head, answer| {
        let text = String::from_utf8_lossy(&answer).into_owned();
        let Some((_, body)) = text.split_once("\r\n\r\n").filter(|_| head.contains("list-type=2")) else {
            return answer;
        };
        let body = body.replacen("<Contents>", &(odd.concat() + "<Contents>"), 1);
        format!("HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}", body.len()).into()
    });
    let (project, output) = reading(&format!("{folder}/*"), endpoint.clone());
    output.exits(0);
    assert_eq!(project.rows("a"), json!([{ "v": 1 }]));
    reading(&format!("{folder}/**/*.txt"), endpoint).1.exits(1).says("logs//b.txt matches the path");
}

#[test]
fn clients_that_stall_are_closed_and_stop_neither_others_nor_schedules() {
    let project = Project::new(r#"source({ key: "a", sql: "select now() as at", schedule: { every: "1s" } });"#);
    project.json("deploy", 0);
    let served = Served::of(
        project.program("sh").args(["-c", r#"ulimit -n 128; exec "$0" serve --port 0 --json"#]).arg(binary()),
    );
    let stall = |start: &str| {
        let mut stream = TcpStream::connect(served.url.replace("http://", "")).unwrap();
        stream.write_all(start.as_bytes()).map(|()| stream).unwrap()
    };
    let starts = ["", "GET / HT", "POST /api/v1/runs HTTP/1.1\r\ncontent-length: 9\r\n\r\n{"];
    let mut stalled: Vec<_> = starts.iter().cycle().take(150).map(|start| stall(start)).collect();
    let latest = || served.get("assets")[0]["latest"].clone();
    let before = latest();
    eventually(|| latest() != before);
    for stream in stalled.iter_mut().rev().take(3) {
        stream.set_read_timeout(Some(std::time::Duration::from_secs(120))).unwrap();
        stream.read_to_end(&mut Vec::new()).unwrap();
    }
}
