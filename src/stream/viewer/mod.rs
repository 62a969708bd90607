//! The server behind `truetile view`: a CesiumJS page and one tileset, on loopback only.
//!
//! It answers only requests addressed to a loopback name, so that a web page cannot reach it by pointing its own name
//! at 127.0.0.1. The page's policy lets it contact nothing but this server and, unless a copy is given, CesiumJS's CDN.

mod files;

use std::{
    fs,
    net::Ipv4Addr,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow};
use clap::ValueEnum;
use files::{Files, within};
use serde_json::json;
use tiny_http::{Header, Method, Request, Response, Server};

use super::{route::Flight, scene::Scene};
use crate::{Warning, tileset::uri};

/// The release that the `cesiumjs` profile follows.
const CDN: &str = "https://cesium.com/downloads/cesiumjs/releases/1.148/Build/Cesium/";
/// A browser opens six connections to one host.
const WORKERS: usize = 6;
const PAGE: &str = include_str!("index.html");
const ASSETS: [(&str, &str); 5] = [
    ("/viewer.css", include_str!("viewer.css")),
    ("/viewer.js", include_str!("viewer.js")),
    ("/colours.js", include_str!("colours.js")),
    ("/controls.js", include_str!("controls.js")),
    ("/recorder.js", include_str!("recorder.js")),
];

pub struct Viewer {
    server: Server,
    files: Files,
    /// What the page needs to know of the tileset.
    setup: String,
    cesium: Option<PathBuf>,
}

struct Reply {
    kind: &'static str,
    body: Vec<u8>,
}

impl Viewer {
    /// Port 0 takes any free one. `cesium` is a CesiumJS build, or the npm package that holds one.
    pub fn bind(scene: &Scene, title: &str, cesium: Option<&Path>, port: u16) -> Result<(Self, Vec<Warning>)> {
        let cesium = cesium.map(find_cesium).transpose()?;
        let (files, outside) = Files::of(scene.tileset.clone());
        let warning = outside.first().map(|first| {
            let message = format!(
                "{} files, such as {first}, are outside the tileset's folder and are not served",
                outside.len()
            );
            Warning::new("outside-folder", message)
        });
        let server = Server::http((Ipv4Addr::LOCALHOST, port))
            .map_err(|error| anyhow!("cannot listen on port {port}: {error}; choose another with --port"))?;
        Ok((Self { server, files, setup: setup(scene, title), cesium }, warning.into_iter().collect()))
    }

    pub fn url(&self) -> String {
        format!("http://{}/", self.server.server_addr())
    }

    /// Returns only if the listening socket fails.
    pub fn serve(&self) {
        std::thread::scope(|scope| {
            for _ in 0..WORKERS {
                scope.spawn(|| self.server.incoming_requests().for_each(|request| self.answer(request)));
            }
        });
    }

    fn answer(&self, request: Request) {
        let host = request.headers().iter().find(|header| header.field.equiv("Host"));
        let refusal = |status, text: &str| (status, Reply { kind: "text/plain", body: format!("{text}\n").into() });
        let (status, reply) = if !host.is_some_and(|host| is_loopback(host.value.as_str())) {
            refusal(403, "address this server as localhost or 127.0.0.1")
        } else if !matches!(request.method(), Method::Get | Method::Head) {
            refusal(405, "only GET and HEAD are served")
        } else {
            self.find(uri::split(request.url()).0).map_or_else(|| refusal(404, "not found"), |reply| (200, reply))
        };
        let remote = if self.cesium.is_some() { "" } else { CDN };
        let policy =
            format!("default-src 'self' blob: data: 'unsafe-inline' 'unsafe-eval' {remote}; frame-ancestors 'none'");
        let headers = [
            ("Content-Type", reply.kind),
            ("Content-Security-Policy", &policy),
            ("Cross-Origin-Resource-Policy", "same-origin"),
            ("X-Content-Type-Options", "nosniff"),
            ("Referrer-Policy", "no-referrer"),
            // A rebuilt tileset must show at once, and a trace must see every fetch.
            ("Cache-Control", "no-store"),
        ];
        let mut response = Response::from_data(reply.body).with_status_code(status).with_chunked_threshold(usize::MAX);
        for (name, value) in headers {
            response.add_header(Header::from_bytes(name, value).expect("these headers are ASCII"));
        }
        // A client that has cancelled its request is no error.
        let _ = request.respond(response);
    }

    fn find(&self, path: &str) -> Option<Reply> {
        if let Some(path) = path.strip_prefix("/tiles/") {
            // Never a type that a browser would run.
            return Some(Reply { kind: "application/octet-stream", body: self.files.read(path)? });
        }
        let body = match (path, path.strip_prefix("/cesium/")) {
            (_, Some(name)) => fs::read(within(self.cesium.as_ref()?, &uri::file_name(name))?).ok()?,
            ("/", _) => PAGE.replace("{cesium}", if self.cesium.is_some() { "cesium/" } else { CDN }).into(),
            ("/setup.json", _) => self.setup.clone().into(),
            _ => ASSETS.iter().find(|(name, _)| *name == path)?.1.into(),
        };
        let kind = match path.rsplit_once('.').map_or("html", |(_, extension)| extension) {
            "html" if path == "/" => "text/html; charset=utf-8",
            "js" | "mjs" => "text/javascript",
            "css" => "text/css",
            "json" => "application/json",
            "wasm" => "application/wasm",
            _ => "application/octet-stream",
        };
        Some(Reply { kind, body })
    }
}

/// Any port will do, since a tunnel may have changed it.
fn is_loopback(host: &str) -> bool {
    let name = host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).map_or(host, |(name, _)| name);
    ["localhost", "127.0.0.1", "[::1]"].iter().any(|own| name.eq_ignore_ascii_case(own))
}

fn find_cesium(folder: &Path) -> Result<PathBuf> {
    let builds = ["Build/Cesium", "cesium/Build/Cesium", "node_modules/cesium/Build/Cesium", "Cesium", ""];
    let found = builds.iter().map(|build| folder.join(build)).find(|build| build.join("Cesium.js").is_file());
    found.with_context(|| {
        format!("{} has no Cesium.js; name the folder Build/Cesium of a CesiumJS release", folder.display())
    })
}

fn setup(scene: &Scene, title: &str) -> String {
    let site = &scene.site;
    let flights = Flight::value_variants().iter().map(|flight| {
        let route = flight.over(site);
        let keys = route.keys().iter().map(|(time, pose)| {
            json!({ "time": time, "position": pose.position.as_slice(), "direction": pose.direction.as_slice(), "up": pose.up.as_slice() })
        });
        (flight.name().to_owned(), keys.collect())
    });
    let drawn = || scene.ids().filter(|&id| scene.tile(id).has_content());
    let errors = || drawn().map(|id| scene[id].error).filter(|&error| error > 0.0);
    json!({
        "title": title,
        "entry": format!("tiles/{}", uri::shown(&scene.tileset.documents[0].uri)),
        "centre": site.centre().as_slice(),
        "up": site.frame.axes[2],
        "radius": site.radius(),
        "place": site.frame.place(),
        "levels": drawn().map(|id| scene.level(id) + 1).max().unwrap_or(1),
        "errors": [errors().reduce(f64::min).unwrap_or(1.0), errors().reduce(f64::max).unwrap_or(1.0)],
        "flights": flights.collect::<serde_json::Map<_, _>>(),
    })
    .to_string()
}
