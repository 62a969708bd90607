//! A glTF or GLB taken apart: its JSON, and its buffers, which are opened when first used.

use std::{
    borrow::Cow,
    ops::Range,
    sync::{Arc, Mutex},
};

use anyhow::{Context, Result, bail, ensure};
use base64::{
    Engine,
    engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig},
};

use super::{
    super::{input::Input, table::read_scattered, text::BYTE_ORDER_MARK},
    Unsupported, compression, legacy,
    schema::{Root, get},
};

const MAX_JSON_BYTES: u64 = 2 << 30;
const COPY_AGAIN: &str = "if the file is cut short, export or copy it again";

#[derive(Clone)]
enum Store<'a> {
    Borrowed(&'a [u8]),
    Owned(Arc<Vec<u8>>),
    File(Arc<Input>),
}

/// Some bytes, in memory or still in their file.
#[derive(Clone)]
pub struct Bytes<'a> {
    store: Store<'a>,
    range: Range<u64>,
}

impl<'a> From<&'a [u8]> for Bytes<'a> {
    fn from(bytes: &'a [u8]) -> Self {
        Self { range: 0..bytes.len() as u64, store: Store::Borrowed(bytes) }
    }
}

impl From<Vec<u8>> for Bytes<'_> {
    fn from(bytes: Vec<u8>) -> Self {
        Self { range: 0..bytes.len() as u64, store: Store::Owned(Arc::new(bytes)) }
    }
}

impl From<Input> for Bytes<'_> {
    fn from(input: Input) -> Self {
        Self { range: 0..input.len, store: Store::File(Arc::new(input)) }
    }
}

impl Bytes<'_> {
    pub fn len(&self) -> u64 {
        self.range.end - self.range.start
    }

    pub fn slice(&self, offset: u64, len: u64) -> Result<Self> {
        let has = self.len();
        ensure!(
            offset <= has && len <= has - offset,
            "needs {len} bytes at {offset}, but there are only {has}; {COPY_AGAIN}"
        );
        let start = self.range.start + offset;
        Ok(Self { store: self.store.clone(), range: start..start + len })
    }

    pub fn read(&self) -> Result<Cow<'_, [u8]>> {
        let range = self.range.start as usize..self.range.end as usize;
        Ok(match &self.store {
            Store::Borrowed(bytes) => bytes[range].into(),
            Store::Owned(bytes) => bytes[range].into(),
            Store::File(input) => input.read(self.range.clone())?.bytes.into(),
        })
    }

    /// Visits `size` bytes at each of the rising `indices`, which must all lie inside.
    #[inline]
    pub fn visit(&self, indices: &[u32], stride: usize, size: usize, mut visit: impl FnMut(&[u8])) -> Result<()> {
        if let Store::File(input) = &self.store {
            let position = |index| self.range.start + u64::from(index) * stride as u64;
            return read_scattered(input.file(), indices, position, size, visit);
        }
        let bytes = self.read()?;
        indices.iter().for_each(|&index| visit(&bytes[index as usize * stride..][..size]));
        Ok(())
    }

    fn word(&self, offset: u64) -> Result<u64> {
        Ok(u32::from_le_bytes(self.slice(offset, 4)?.read()?[..].try_into()?).into())
    }
}

/// Opens an external buffer or image by its URI.
pub type Fetch<'a> = &'a (dyn Fn(&str) -> Result<Bytes<'static>> + Sync);

/// Bytes that are made once, for all threads.
#[derive(Default)]
struct Lazy<'a>(Mutex<Option<Bytes<'a>>>);

impl<'a> Lazy<'a> {
    fn get(&self, make: impl FnOnce() -> Result<Bytes<'a>>) -> Result<Bytes<'a>> {
        let mut made = self.0.lock().expect("nothing panics under this lock");
        let bytes = made.take().map_or_else(make, Ok)?;
        Ok(made.insert(bytes).clone())
    }
}

pub struct Document<'a> {
    pub root: Root,
    body: Option<Bytes<'a>>,
    fetch: Fetch<'a>,
    buffers: Vec<Lazy<'a>>,
    decoded_views: Vec<Lazy<'a>>,
}

impl<'a> Document<'a> {
    pub fn open(file: Bytes<'a>, fetch: Fetch<'a>) -> Result<Self> {
        let is_binary = file.word(0).is_ok_and(|magic| magic == u64::from(u32::from_le_bytes(*b"glTF")));
        let (json, body) = if is_binary { glb_parts(&file)? } else { (file, None) };
        ensure!(
            json.len() <= MAX_JSON_BYTES,
            Unsupported("its JSON is larger than the limit of 2 GiB; export it as GLB".into())
        );
        let root = parse_json(&json.read()?)?;
        let lazy = |count| std::iter::repeat_with(Lazy::default).take(count).collect();
        Ok(Self { body, fetch, buffers: lazy(root.buffers.len()), decoded_views: lazy(root.buffer_views.len()), root })
    }

    /// The bytes that a URI holds or names.
    pub fn follow(&self, uri: &str) -> Result<Bytes<'a>> {
        const BASE64: GeneralPurpose = GeneralPurpose::new(
            &base64::alphabet::STANDARD,
            GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
        );
        match uri.strip_prefix("data:").map(|rest| rest.split_once(',')) {
            None => (self.fetch)(uri),
            Some(Some((kind, data))) if kind.ends_with(";base64") => {
                Ok(BASE64.decode(data).context("a data URI is damaged")?.into())
            }
            Some(Some((_, data))) => Ok(percent_encoding::percent_decode_str(data).collect::<Vec<u8>>().into()),
            Some(None) => bail!("a data URI has no comma"),
        }
    }

    fn buffer(&self, index: usize) -> Result<Bytes<'a>> {
        get(&self.buffers, index, "buffer")?.get(|| match &self.root.buffers[index].uri {
            Some(uri) => self.follow(uri),
            None => self.body.clone().with_context(|| format!("buffer {index} has no data")),
        })
    }

    /// A buffer view's bytes, decoded if meshopt compressed them.
    pub fn view(&self, index: usize) -> Result<Bytes<'a>> {
        let view = get(&self.root.buffer_views, index, "buffer view")?;
        let bytes = match &view.extensions.meshopt {
            Some(meshopt) => self.decoded_views[index].get(|| {
                let encoded = self.buffer(meshopt.buffer)?.slice(meshopt.byte_offset, meshopt.byte_length)?;
                Ok(compression::decode_meshopt(meshopt, &encoded.read()?)?.into())
            }),
            None => self.buffer(view.buffer).and_then(|buffer| match view.byte_length {
                // glTF 1.0 may leave the length out.
                0 => buffer.slice(view.byte_offset, buffer.len().saturating_sub(view.byte_offset)),
                length => buffer.slice(view.byte_offset, length),
            }),
        };
        bytes.with_context(|| format!("buffer view {index}"))
    }

    pub fn image(&self, index: usize) -> Result<Bytes<'a>> {
        let image = get(&self.root.images, index, "image")?;
        match (image.buffer_view, &image.uri) {
            (Some(view), _) => self.view(view),
            (None, Some(uri)) => self.follow(uri),
            (None, None) => bail!("image {index} has no data"),
        }
    }
}

/// The JSON and the binary body.
fn glb_parts<'a>(file: &Bytes<'a>) -> Result<(Bytes<'a>, Option<Bytes<'a>>)> {
    let (version, length, json_length) = (file.word(4)?, file.word(8)?, file.word(12)?);
    ensure!(matches!(version, 1 | 2), "GLB version {version} is not known; export it as glTF 2.0");
    ensure!(length <= file.len(), "the header says {length} bytes, but there are {}; {COPY_AGAIN}", file.len());
    let json = file.slice(20, json_length).context("the JSON chunk")?;
    let mut offset = 20 + json_length;
    if version == 1 {
        return Ok((json, Some(file.slice(offset, file.len() - offset)?)));
    }
    if offset + 8 > length {
        return Ok((json, None));
    }
    // Some writers pad the JSON without counting the padding.
    let is_body = |offset| file.word(offset + 4).is_ok_and(|kind| kind == u64::from(u32::from_le_bytes(*b"BIN\0")));
    if !is_body(offset) {
        offset = offset.next_multiple_of(4);
    }
    let body = is_body(offset).then(|| file.slice(offset + 8, file.word(offset)?).context("the binary chunk"));
    Ok((json, body.transpose()?))
}

fn parse_json(bytes: &[u8]) -> Result<Root> {
    let text = String::from_utf8_lossy(bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(bytes));
    let text = text.trim_end_matches(['\0', ' ']);
    let root: Root = match serde_json::from_str(text) {
        Ok(root) => root,
        Err(error) => match serde_json::from_str(text).ok().and_then(legacy::upgrade) {
            Some(upgraded) => return serde_json::from_value(upgraded).context("not valid glTF 1.0"),
            None if error.is_eof() => bail!("{error}; {COPY_AGAIN}"),
            None => bail!("not valid glTF in UTF-8: {error}"),
        },
    };
    let version = root.asset.as_ref().map(|asset| &asset.version);
    ensure!(version.is_some() || !root.meshes.is_empty(), "not glTF: the JSON has no asset and no meshes");
    if let Some(version) = version.and_then(|version| version.as_str()) {
        ensure!(version < "3", Unsupported(format!("glTF version {version} is not known; export it as glTF 2.0")));
    }
    Ok(root)
}
