//! A tileset on a web server, read with timeouts and a bounded number of retries.
//!
//! No request, redirected or not, goes to a host other than the one the user named. A gate that
//! runs inside a private network cannot then be steered by the tileset that it checks.

use std::{
    io::Read,
    net::IpAddr,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
    time::Duration,
};

use anyhow::{Context, Result};
use ureq::{
    Agent, Body,
    http::{Response, Uri},
    tls::TlsConfig,
};

use super::{MAX_FILE_BYTES, Unavailable, within_limit};
use crate::tileset::uri;

const ATTEMPTS: u32 = 3;
const FIRST_PAUSE: Duration = Duration::from_millis(200);
const SILENCE: Duration = Duration::from_secs(20);
const WHOLE_REQUEST: Duration = Duration::from_secs(600);
const MAX_REDIRECTS: u32 = 5;
/// After this many files in a row have failed, the server is taken to be down.
const MAX_FAILURES_IN_A_ROW: u32 = 8;

#[derive(Debug)]
pub struct Server {
    agent: Agent,
    /// The entry file's, with the query that every other request inherits.
    url: String,
    named: Uri,
    failures_in_a_row: AtomicU32,
}

enum Failure {
    /// Worth another attempt.
    Passing(String),
    Final(Unavailable),
}

fn parse(url: &str) -> Result<Uri, ureq::http::uri::InvalidUri> {
    const UNSAFE: &percent_encoding::AsciiSet =
        &percent_encoding::CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'`').add(b'{').add(b'}');
    percent_encoding::utf8_percent_encode(url, UNSAFE).to_string().parse()
}

impl Server {
    /// Also returns the entry file's name, which is `default_entry` when the URL names a folder.
    pub(super) fn at(url: &str, default_entry: &str) -> Result<(Self, String)> {
        Self::with_patience(url, default_entry, SILENCE)
    }

    fn with_patience(url: &str, default_entry: &str, silence: Duration) -> Result<(Self, String)> {
        let path = uri::split_origin(uri::split(url).0).1;
        let entry = path.rsplit('/').next().filter(|name| !name.is_empty()).unwrap_or(default_entry);
        let entry = if uri::scheme(entry).is_some() { entry.replace(':', "%3A") } else { entry.into() };
        let named = parse(url).with_context(|| format!("{} is not a valid URL", uri::without_secrets(url)))?;
        let host = named.host().unwrap_or_default().trim_matches(['[', ']']);
        let is_loopback = host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback());
        #[allow(deprecated, reason = "the provider with post-quantum key exchange needs cmake to build")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let config = Agent::config_builder()
            .tls_config(TlsConfig::builder().unversioned_rustls_crypto_provider(provider).build())
            .proxy(if is_loopback { None } else { ureq::Proxy::try_from_env() })
            .user_agent(concat!("truetile/", env!("CARGO_PKG_VERSION")))
            .http_status_as_error(false)
            .max_redirects(0)
            .max_idle_connections_per_host(rayon::current_num_threads())
            .timeout_connect(Some(silence))
            .timeout_per_read(Some(silence))
            .timeout_global(Some(WHOLE_REQUEST));
        let server = Self { agent: config.build().into(), url: url.into(), named, failures_in_a_row: 0.into() };
        Ok((server, entry))
    }

    pub(super) fn start(&self, reference: &str, wanted: u64) -> Result<(Vec<u8>, u64), Unavailable> {
        let mut reason = "the server has stopped answering".to_owned();
        for attempt in 0..ATTEMPTS {
            if self.failures_in_a_row.load(Ordering::Relaxed) >= MAX_FAILURES_IN_A_ROW {
                return Err(Unavailable::Failed(reason));
            }
            std::thread::sleep(FIRST_PAUSE * (attempt * attempt));
            let outcome = match self.attempt(reference, wanted) {
                Err(Failure::Passing(passing)) => {
                    reason = passing;
                    continue;
                }
                Err(Failure::Final(unavailable)) => Err(unavailable),
                Ok(found) => Ok(found),
            };
            self.failures_in_a_row.store(0, Ordering::Relaxed);
            return outcome;
        }
        self.failures_in_a_row.fetch_add(1, Ordering::Relaxed);
        Err(Unavailable::Failed(format!("{reason}, in {ATTEMPTS} attempts")))
    }

    fn attempt(&self, reference: &str, wanted: u64) -> Result<(Vec<u8>, u64), Failure> {
        let failed = |reason: String| Failure::Final(Unavailable::Failed(reason));
        let mut url = uri::resolve(&self.url, reference);
        for hop in 0..=MAX_REDIRECTS {
            let Some(target) = self.permitted(&url) else {
                let redirected =
                    format!("the server redirects to {}; name that URL to read it", uri::without_secrets(&url));
                return Err(if hop == 0 { Failure::Final(Unavailable::Elsewhere) } else { failed(redirected) });
            };
            let mut request = self.agent.get(target);
            if wanted <= MAX_FILE_BYTES {
                request = request.header("Range", format!("bytes=0-{}", wanted.max(1) - 1));
            }
            let response = request.call().map_err(|error| Failure::Passing(error.to_string()))?;
            let answer = format!("the server answers {}", response.status());
            match (response.status().as_u16(), header(&response, "location")) {
                (200 | 206, _) => return body(response, wanted),
                (301..=303 | 307 | 308, Some(location)) => url = uri::resolve(uri::split(&url).0, location),
                (404 | 410, _) => return Err(Failure::Final(Unavailable::Missing)),
                // Only an empty file has no first byte.
                (416, _) => return Ok((Vec::new(), 0)),
                (408 | 429 | 500.., _) => return Err(Failure::Passing(answer)),
                _ => return Err(failed(answer)),
            }
        }
        Err(failed(format!("the server redirects more than {MAX_REDIRECTS} times")))
    }

    /// The named origin, or its upgrade to https.
    fn permitted(&self, url: &str) -> Option<Uri> {
        let scheme = self.named.scheme_str()?;
        let target = if url.starts_with("//") { parse(&format!("{scheme}:{url}")) } else { parse(url) }.ok()?;
        let port = |uri: &Uri| uri.port_u16().unwrap_or(if uri.scheme_str() == Some("https") { 443 } else { 80 });
        let is_same = target.scheme_str() == Some(scheme) && port(&target) == port(&self.named);
        let is_upgrade = target.scheme_str() == Some("https") && (port(&self.named), port(&target)) == (80, 443);
        (target.host()?.eq_ignore_ascii_case(self.named.host()?) && (is_same || is_upgrade)).then_some(target)
    }
}

fn header<'a>(response: &'a Response<Body>, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

fn body(response: Response<Body>, wanted: u64) -> Result<(Vec<u8>, u64), Failure> {
    let size = if response.status() == 206 {
        let total = header(&response, "content-range").and_then(|range| range.rsplit('/').next()?.parse().ok());
        Some(total.ok_or_else(|| Failure::Passing("the server sends part of a file without its size".into()))?)
    } else {
        response.body().content_length()
    };
    // With no stated size, only the whole body tells it. One byte more lets the connection see its end.
    let most = size.map_or(Ok(MAX_FILE_BYTES), |size| within_limit(size.min(wanted))).map_err(Failure::Final)?;
    let mut bytes = Vec::new();
    let mut reader = response.into_body().into_reader().take(most + 1);
    reader.read_to_end(&mut bytes).map_err(|error| Failure::Passing(error.to_string()))?;
    let received = within_limit(bytes.len() as u64).map_err(Failure::Final)?;
    Ok((bytes, size.unwrap_or(received)))
}

#[cfg(test)]
mod tests {
    use std::{io::Write, net::TcpListener};

    use super::*;

    /// A server that sends `answer` and then nothing, and keeps each connection open.
    fn stalling(answer: &'static str) -> (Server, Arc<AtomicU32>) {
        let (listener, connections) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(AtomicU32::new(0)));
        let (url, counted) = (format!("http://{}/", listener.local_addr().unwrap()), connections.clone());
        std::thread::spawn(move || {
            let accept = |mut stream: std::net::TcpStream| {
                counted.fetch_add(1, Ordering::Relaxed);
                stream.write_all(answer.as_bytes()).ok();
                stream
            };
            listener.incoming().flatten().map(accept).collect::<Vec<_>>()
        });
        (Server::with_patience(&url, "tileset.json", Duration::from_millis(200)).unwrap().0, connections)
    }

    #[test]
    fn silence_times_out_and_a_dead_server_is_left_alone() {
        let (server, connections) = stalling("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\npart");
        server.failures_in_a_row.store(MAX_FAILURES_IN_A_ROW - 1, Ordering::Relaxed);
        assert!(server.start("a", u64::MAX).unwrap_err().to_string().contains("in 3 attempts"));
        assert!(server.start("b", u64::MAX).unwrap_err().to_string().contains("stopped answering"));
        assert!(connections.load(Ordering::Relaxed) <= ATTEMPTS);
    }

    #[test]
    fn a_huge_file_is_refused_by_its_header() {
        let (server, _) = stalling("HTTP/1.1 200 OK\r\nContent-Length: 9000000000\r\n\r\n");
        assert!(server.start("a", u64::MAX).unwrap_err().to_string().contains("limit of 1 GiB"));
    }
}
