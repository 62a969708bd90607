//! Tilesets on a web server, which these tests run on the loopback interface.

use std::{
    sync::{Arc, Mutex},
    thread,
};

use serde_json::json;
use tiny_http::{Header, Response};

use super::tilesets::{codes, gzip, patched, ridge};
use crate::harness::Scratch;

/// The status, a header if there is one, and the body.
type Answer = (u16, Option<String>, Vec<u8>);

struct Server {
    url: String,
    requests: Arc<Mutex<Vec<String>>>,
    listener: Arc<tiny_http::Server>,
}

impl Server {
    /// Serves the files of `scratch` as they are now, except where `special` answers for a path and its count of uses.
    fn start(scratch: &Scratch, special: impl Fn(&str, usize) -> Option<Answer> + Send + 'static) -> Self {
        let listener = Arc::new(tiny_http::Server::http("127.0.0.1:0").unwrap());
        let server = Self { url: format!("http://{}", listener.server_addr()), requests: Arc::default(), listener };
        let (listener, requests, files) = (server.listener.clone(), server.requests.clone(), scratch.files(""));
        thread::spawn(move || {
            for request in listener.incoming_requests() {
                let mut requests = requests.lock().unwrap();
                requests.push(request.url().into());
                let uses = requests.iter().filter(|url| *url == request.url()).count();
                let path = request.url().split('?').next().unwrap();
                let range = request.headers().iter().find(|header| header.field.equiv("Range"));
                let last: Option<usize> =
                    range.and_then(|range| range.value.as_str().strip_prefix("bytes=0-")?.parse().ok());
                let file = || match (files.get(std::path::Path::new(&path[1..])), last) {
                    (Some(bytes), Some(last)) => {
                        (206, Some(format!("Content-Range: bytes 0-{last}/{}", bytes.len())), bytes[..=last].to_vec())
                    }
                    (Some(bytes), None) => (200, None, bytes.clone()),
                    (None, _) => (404, None, Vec::new()),
                };
                let (status, header, body) = special(path, uses).unwrap_or_else(file);
                let mut response = Response::from_data(body).with_status_code(status);
                header.into_iter().for_each(|header| response.add_header(header.parse::<Header>().unwrap()));
                request.respond(response).ok();
            }
        });
        server
    }

    fn requests(&self, part: &str) -> usize {
        self.requests.lock().unwrap().iter().filter(|url| url.contains(part)).count()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.listener.unblock();
    }
}

#[test]
fn a_served_tileset_is_read_whole_and_its_token_goes_with_every_request() {
    let (scratch, _) = ridge();
    let west = gzip(&scratch.read("t/west.gltf"));
    let server = Server::start(&scratch, move |path, _| match path {
        "/t/west.gltf" => Some((200, Some("Content-Encoding: gzip".into()), west.clone())),
        _ => None,
    });
    scratch.run(&format!("check {}/t/?key=secret --deep --deny warnings", server.url)).ok().says("Measured 1 of 1");
    scratch.run(&format!("assign {}/t/guessed.json?key=secret -o out", server.url)).ok();
    assert_eq!(server.requests("?key=secret"), server.requests(""));
    assert_eq!(codes(&scratch, "out --deep"), [""; 0]);

    let requests = server.requests("");
    scratch.run("rebuild out -o again").exits(2).says("names a server");
    assert_eq!(server.requests(""), requests);
    let failure = scratch.run(&format!("check {}/absent.json?key=secret", server.url)).exits(2).says("does not exist");
    let sarif = scratch.run(&format!("check {}/t/guessed.json?key=secret --format sarif", server.url)).exits(1);
    assert!(![failure.stderr, sarif.stdout, scratch.json("out/manifest.json").to_string()].concat().contains("secret"));
}

#[test]
fn passing_failures_are_retried_a_bounded_number_of_times() {
    let (scratch, _) = ridge();
    let server = Server::start(&scratch, |path, uses| match (path, uses) {
        ("/t/tileset.json", ..=2) | ("/t/west.gltf", _) => Some((503, None, Vec::new())),
        ("/t/east.gltf", _) => Some((404, None, Vec::new())),
        _ => None,
    });
    assert_eq!(codes(&scratch, &format!("{}/t/tileset.json", server.url)), ["content-missing", "content-corrupt"]);
    assert_eq!(["tileset", "west", "east", "flat"].map(|name| server.requests(name)), [3, 3, 1, 1]);
}

#[test]
fn no_request_goes_to_a_server_that_the_user_did_not_name() {
    let (scratch, sound) = ridge();
    let other = Server::start(&scratch, |_, _| None);
    let patch = json!({
        "/root/children/0/content/uri": format!("{}/t/west.gltf", other.url),
        "/root/children/1/content/uri": format!("{}/t/tileset.json", other.url.trim_start_matches("http:")),
    });
    scratch.write("t/tileset.json", patched(&sound, &patch).to_string());
    let needy = patched(&scratch.json("t/flat.gltf"), &json!({ "/buffers/0/uri": format!("{}/t/a.bin", other.url) }));
    scratch.write("t/flat.gltf", needy.to_string());
    let away = format!("Location: {}/t/guessed.json", other.url);
    let named = Server::start(&scratch, move |path, _| match path {
        "/away.json" => Some((302, Some(away.clone()), Vec::new())),
        "/t/moved.json" => Some((301, Some("Location: guessed.json".into()), Vec::new())),
        "/round.json" => Some((307, Some("Location: /round.json".into()), Vec::new())),
        _ => None,
    });
    for location in ["t", &format!("{}/t/", named.url)] {
        assert_eq!(codes(&scratch, &format!("{location} --deep")), ["not-measured"]);
    }
    scratch.run(&format!("check {}/away.json", named.url)).exits(2).says("name that URL");
    scratch.run(&format!("check {}/round.json", named.url)).exits(2).says("redirects more than");
    scratch.run(&format!("check {}/t/moved.json", named.url)).exits(1).says("error-not-falling");
    assert_eq!(other.requests(""), 0);
}
