//! `truetile view`: what its server gives and what it keeps back. ci/checks/pages.py uses the page itself.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    os::unix::fs::symlink,
    process::{Child, Stdio},
};

use serde_json::{Value, json};

use crate::{
    harness::Scratch,
    stream::{edit, town},
};

struct Server {
    process: Child,
    address: String,
}

impl Server {
    fn start(scratch: &Scratch, args: &[&str]) -> Self {
        let mut command = scratch.command(&[&["view", "--json"], args].concat());
        let mut process = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let line = BufReader::new(process.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let url = serde_json::from_str::<Value>(&line).unwrap()["url"].as_str().unwrap().to_owned();
        Self { process, address: url.trim_start_matches("http://").trim_end_matches('/').into() }
    }

    /// The status and the whole reply. No client library is used, since one would tidy the path.
    fn ask(&self, method: &str, path: &str, host: &str) -> (u16, String) {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        write!(stream, "{method} {path} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n").unwrap();
        let mut reply = String::new();
        stream.read_to_string(&mut reply).unwrap();
        (reply[9..12].parse().unwrap(), reply)
    }

    fn get(&self, path: &str) -> (u16, String) {
        self.ask("GET", path, &self.address)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

#[test]
fn the_page_the_tileset_and_a_copy_of_cesium_are_served_on_loopback() {
    let scratch = town();
    scratch.write("cesium/Build/Cesium/Cesium.js", "// a stand-in");
    let server = Server::start(&scratch, &["town", "--cesium", "cesium"]);
    assert!(server.address.starts_with("127.0.0.1:"));
    let page = server.get("/").1;
    assert!(page.contains("src=\"cesium/Cesium.js\"") && !page.contains("https:"));
    assert!(server.get("/setup.json").1.contains("\"entry\":\"tiles/tileset.json\""));
    for path in ["/viewer.js", "/cesium/Cesium.js", "/tiles/tileset.json", "/tiles/3-7-7.glb?v=2", "/tiles/0%2D0-0.glb"]
    {
        assert_eq!(server.get(path).0, 200, "{path}");
    }
    assert!(server.get("/tiles/0-0-0.glb").1.contains("application/octet-stream"));
}

#[test]
fn nothing_is_served_that_the_tileset_does_not_name_within_its_folder() {
    let scratch = town();
    for name in ["private.txt", "town/notes.txt", "town/roof.png"] {
        scratch.write(name, "private");
    }
    scratch.write("cesium/Cesium.js", "");
    scratch.write(
        "town/house.gltf",
        json!({ "images": [{ "uri": "roof.png" }, { "uri": "../private.txt" }] }).to_string(),
    );
    symlink(scratch.path("private.txt"), scratch.path("town/link.glb")).unwrap();
    edit(&scratch, "town/tileset.json", |tileset| {
        for (child, uri) in ["../private.txt", "%2e%2e/private.txt", "link.glb", "house.gltf"].into_iter().enumerate() {
            tileset["root"]["children"][child]["content"]["uri"] = uri.into();
        }
    });
    let server = Server::start(&scratch, &["town", "--cesium", "cesium"]);
    assert_eq!(
        ["/tiles/roof.png", "/tiles/house.gltf", "/tiles/roof.png"].map(|path| server.get(path).0),
        [404, 200, 200]
    );
    let absolute = scratch.path("private.txt").display().to_string();
    for folder in ["/tiles", "/cesium", ""] {
        for name in ["notes.txt", "link.glb", "../private.txt", "%2e%2e/private.txt", "..%2fprivate.txt", &absolute] {
            assert_eq!(server.get(&format!("{folder}/{name}")).0, 404, "{folder}/{name}");
        }
    }
}

#[test]
fn only_reads_that_are_addressed_to_loopback_are_answered() {
    let scratch = town();
    let server = Server::start(&scratch, &["town"]);
    let status = |host| server.ask("GET", "/tiles/tileset.json", host).0;
    assert_eq!(
        ["localhost:9000", "LOCALHOST", "example.org", "127.0.0.1.example.org:80", ""].map(status),
        [200, 200, 403, 403, 403]
    );
    assert_eq!(server.ask("PUT", "/tiles/tileset.json", "localhost").0, 405);
}

#[test]
fn a_wrong_cesium_folder_and_a_taken_port_are_explained() {
    let scratch = town();
    scratch.run("view town --cesium town").exits(2).says("has no Cesium.js");
    let server = Server::start(&scratch, &["town"]);
    scratch.run(&format!("view town --port {}", server.address.rsplit(':').next().unwrap())).exits(2).says("--port");
}
