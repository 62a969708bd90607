//! A subtree file of implicit tiling, binary or JSON: which tiles, contents and further subtrees exist.

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::json::without_mark;
use crate::tileset::{store::Store, uri};

const HEADER_BYTES: usize = 24;

pub struct SubtreeFile {
    pub json: Value,
    buffers: Vec<Vec<u8>>,
}

/// One bit for each place, in Morton order.
pub enum Availability<'a> {
    Constant(bool),
    Bits(&'a [u8]),
}

impl Availability<'_> {
    pub fn has(&self, place: u64) -> bool {
        match self {
            Self::Constant(all) => *all,
            Self::Bits(bits) => bits.get((place / 8) as usize).is_some_and(|byte| byte >> (place % 8) & 1 == 1),
        }
    }

    /// How many of the first `places` are available.
    pub fn count(&self, places: u64) -> u64 {
        match self {
            Self::Constant(all) => u64::from(*all) * places,
            Self::Bits(bits) => bits.iter().map(|byte| u64::from(byte.count_ones())).sum::<u64>().min(places),
        }
    }
}

impl SubtreeFile {
    pub fn parse(bytes: &[u8], own_uri: &str, store: &Store) -> Result<Self> {
        let (text, binary) = if bytes.starts_with(b"subt") { chunks(bytes)? } else { (without_mark(bytes), &[][..]) };
        let json: Value = serde_json::from_slice(text).context("it is not a subtree")?;
        let listed = json["buffers"].as_array().map(Vec::as_slice).unwrap_or_default();
        ensure!(listed.len() <= 64, "it has more than the limit of 64 buffers");
        let buffer = |buffer: &Value| match buffer["uri"].as_str() {
            Some(name) => {
                store.read(&uri::resolve(own_uri, name)).with_context(|| format!("buffer {}", uri::shown(name)))
            }
            None => Ok(binary.to_vec()),
        };
        Ok(Self { buffers: listed.iter().map(buffer).collect::<Result<_>>()?, json })
    }

    pub fn view(&self, index: &Value) -> Result<&[u8]> {
        let number = |value: &Value| usize::try_from(value.as_u64()?).ok();
        let bytes = || {
            let view = self.json["bufferViews"].get(number(index)?)?;
            let buffer = self.buffers.get(number(&view["buffer"])?)?;
            buffer.get(number(&view["byteOffset"]).unwrap_or(0)..)?.get(..number(&view["byteLength"])?)
        };
        bytes().with_context(|| format!("buffer view {index} is not within a buffer"))
    }

    /// Reads an availability object that covers `places`.
    pub fn availability(&self, json: &Value, name: &str, places: u64) -> Result<Availability<'_>> {
        match (json["constant"].as_u64(), json.get("bitstream").or(json.get("bufferView"))) {
            (Some(constant), _) => Ok(Availability::Constant(constant != 0)),
            (None, Some(view)) => {
                let bits = self.view(view)?;
                ensure!(bits.len() as u64 >= places.div_ceil(8), "{name} has too few bits for {places} places");
                Ok(Availability::Bits(bits))
            }
            (None, None) => bail!("{name} has neither a constant nor a bitstream"),
        }
    }

    /// One for each of the tile's contents. Drafts of 1.1 spelled them in two other ways.
    pub fn content_availability(&self, places: u64) -> Result<Vec<Availability<'_>>> {
        let draft = &self.json["extensions"]["3DTILES_multiple_contents"]["contentAvailability"];
        let listed = match if draft.is_null() { &self.json["contentAvailability"] } else { draft } {
            Value::Array(listed) => listed.as_slice(),
            Value::Null => &[],
            single => std::slice::from_ref(single),
        };
        listed.iter().map(|json| self.availability(json, "contentAvailability", places)).collect()
    }
}

fn chunks(bytes: &[u8]) -> Result<(&[u8], &[u8])> {
    let split = || {
        let length = |offset: usize| usize::try_from(u64::from_le_bytes(*bytes.get(offset..)?.first_chunk()?)).ok();
        let (json, rest) = bytes.get(HEADER_BYTES..)?.split_at_checked(length(8)?)?;
        Some((json, rest.get(..length(16)?)?))
    };
    split().context("it is shorter than its header says")
}
