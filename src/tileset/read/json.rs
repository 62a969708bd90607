//! One tileset JSON file as a tree of nodes, with its implicit tiles spelled out.
//!
//! A value of the wrong JSON type fails the file, with its line and column. Any other flaw is a fault
//! of one tile.

use std::{
    borrow::Cow,
    f64::consts::{FRAC_PI_2, PI},
    sync::Arc,
};

use anyhow::{Result, anyhow, bail};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, value::RawValue};

use super::{
    Fault, FaultKind,
    implicit::{self, Budget},
    may_be_tileset,
    metadata::Schema,
};
use crate::tileset::{Content, Document, Handover, Origin, Refine, Transform, Volume, store::Store, uri};

pub struct Parsed {
    pub document: Document,
    pub root: Node,
    pub tiles: usize,
    /// The content URIs that may be tilesets, once for each use.
    pub links: Vec<Arc<str>>,
}

/// A tile as its own file describes it.
pub struct Node {
    pub origin: Origin,
    pub error: Option<f64>,
    pub refine: Option<Refine>,
    pub volume: Volume,
    pub request_volume: Option<Box<Volume>>,
    pub transform: Option<Box<Transform>>,
    pub contents: Vec<Content>,
    pub subtree: Option<Box<Handover>>,
    pub extras: Option<Box<RawValue>>,
    pub faults: Vec<Fault>,
    pub children: Vec<Node>,
}

impl Node {
    pub fn new(origin: Origin, volume: Volume, error: Option<f64>) -> Self {
        Self {
            origin,
            error,
            refine: None,
            volume,
            request_volume: None,
            transform: None,
            contents: Vec::new(),
            subtree: None,
            extras: None,
            faults: Vec::new(),
            children: Vec::new(),
        }
    }

    fn fault(&mut self, kind: FaultKind, message: impl Into<String>) {
        self.faults.push(Fault::new(kind, message));
    }

    fn tally(&self, tiles: &mut usize, links: &mut Vec<Arc<str>>) {
        *tiles += 1;
        links.extend(self.contents.iter().map(|content| &content.uri).filter(|uri| may_be_tileset(uri)).cloned());
        self.children.iter().for_each(|child| child.tally(tiles, links));
    }
}

/// The file being read, and where its neighbours are.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub uri: &'a Arc<str>,
    pub bytes: u64,
    pub store: &'a Store,
    pub budget: &'a Budget,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a tileset")]
struct DocumentJson<'a> {
    asset: Option<Value>,
    geometric_error: Option<f64>,
    #[serde(borrow)]
    root: Option<TileJson<'a>>,
    schema: Option<Value>,
    schema_uri: Option<String>,
    #[serde(default)]
    extensions: Value,
    extras: Option<Box<RawValue>>,
    /// glTF has these, and GeoJSON has a type.
    #[serde(alias = "type")]
    nodes: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a tile")]
struct TileJson<'a> {
    bounding_volume: Option<VolumeJson>,
    viewer_request_volume: Option<Box<VolumeJson>>,
    geometric_error: Option<f64>,
    refine: Option<String>,
    transform: Option<Numbers>,
    #[serde(borrow)]
    content: Option<ContentJson<'a>>,
    contents: Option<Vec<ContentJson<'a>>>,
    children: Option<Vec<TileJson<'a>>>,
    implicit_tiling: Option<Box<implicit::Tiling>>,
    extensions: Option<Box<TileExtensions<'a>>>,
    extras: Option<Box<RawValue>>,
}

/// What 1.1 took into its core.
#[derive(Deserialize)]
struct TileExtensions<'a> {
    #[serde(rename = "3DTILES_implicit_tiling")]
    implicit_tiling: Option<Box<implicit::Tiling>>,
    #[serde(rename = "3DTILES_multiple_contents", borrow)]
    multiple_contents: Option<MultipleContents<'a>>,
}

#[derive(Deserialize)]
struct MultipleContents<'a> {
    #[serde(alias = "content", borrow)]
    contents: Vec<ContentJson<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a content object")]
struct ContentJson<'a> {
    #[serde(borrow)]
    uri: Option<Text<'a>>,
    url: Option<Text<'a>>,
    bounding_volume: Option<Box<VolumeJson>>,
}

#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

#[derive(Deserialize)]
#[serde(expecting = "a bounding volume")]
struct VolumeJson {
    #[serde(rename = "box")]
    oriented: Option<Numbers>,
    region: Option<Numbers>,
    sphere: Option<Numbers>,
    extensions: Option<IgnoredAny>,
}

/// JavaScript writes NaN and infinity as `null`, which is NaN here.
struct Numbers(Vec<f64>);

impl<'de> Deserialize<'de> for Numbers {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;
        impl<'de> serde::de::Visitor<'de> for Visitor {
            type Value = Numbers;

            fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.write_str("an array of numbers")
            }

            fn visit_seq<A: serde::de::SeqAccess<'de>>(self, mut elements: A) -> Result<Numbers, A::Error> {
                let mut numbers = Vec::with_capacity(12);
                while let Some(number) = elements.next_element::<Option<f64>>()? {
                    numbers.push(number.unwrap_or(f64::NAN));
                }
                Ok(Numbers(numbers))
            }
        }
        deserializer.deserialize_seq(Visitor)
    }
}

impl Numbers {
    fn exactly<const N: usize>(&self, name: &str) -> Result<[f64; N], String> {
        let numbers =
            <[f64; N]>::try_from(&*self.0).map_err(|_| format!("{name} has {} numbers, not {N}", self.0.len()))?;
        // Squares of anything larger overflow.
        if numbers.iter().all(|n| n.abs() < 1e100) {
            Ok(numbers)
        } else {
            Err(format!("{name} holds null or a huge number"))
        }
    }
}

/// A client's text decoder drops a byte-order mark.
pub fn without_mark(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)
}

pub fn is_object(bytes: &[u8]) -> bool {
    without_mark(bytes).trim_ascii_start().starts_with(b"{")
}

/// `None` for JSON that is content.
pub fn parse(bytes: &[u8], context: Context) -> Result<Option<Parsed>> {
    let bytes = without_mark(bytes);
    // The strict conversion is many times the faster.
    let text = str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed);
    let json: DocumentJson = serde_json::from_str(&text).map_err(|error| refusal(&error, &text))?;
    let Some(root) = json.root else {
        return if json.nodes.is_some() { Ok(None) } else { bail!("it is not a tileset: it has no \"root\"") };
    };
    let draft = &json.extensions["3DTILES_metadata"];
    let schema_uri =
        json.schema_uri.as_deref().or(draft["schemaUri"].as_str()).map(|name| uri::resolve(context.uri, name));
    let schema = Schema::new(json.schema.or(draft.get("schema").cloned()), schema_uri.clone());
    let mut root = Converter { context, schema, count: 0 }.node(root)?;
    let asset = |key: &str| json.asset.as_ref().and_then(|asset| asset[key].as_str()).unwrap_or_default();
    if !["0.0", "1.0", "1.1"].contains(&asset("version")) {
        root.fault(FaultKind::Malformed, "asset.version is not \"1.0\" or \"1.1\", so CesiumJS refuses the file");
    }
    if root.refine.is_none() {
        root.fault(FaultKind::RefineMissing, "the root has no refine, so each client chooses for itself");
    }
    let top_level = checked_error(json.geometric_error, "the top-level geometricError", &mut root);
    let document = Document {
        uri: context.uri.clone(),
        bytes: context.bytes,
        version: asset("version").into(),
        geometric_error: top_level.or(root.error).unwrap_or(0.0),
        up_axis: ["X", "Y", "Z"].iter().position(|axis| asset("gltfUpAxis").eq_ignore_ascii_case(axis)).unwrap_or(1),
        schema_uri,
        extras: json.extras,
    };
    let (mut tiles, mut links) = (0, Vec::new());
    root.tally(&mut tiles, &mut links);
    Ok(Some(Parsed { document, root, tiles, links }))
}

fn refusal(error: &serde_json::Error, text: &str) -> anyhow::Error {
    if error.to_string().starts_with("recursion") {
        return anyhow!("tiles nest deeper than the limit of 62 in one file");
    }
    let line = text.lines().nth(error.line().saturating_sub(1)).unwrap_or_default();
    let [start, end] = [error.column().saturating_sub(24), error.column() + 12].map(|at| line.floor_char_boundary(at));
    anyhow!("it is not a tileset in UTF-8 JSON: {error}, near {:?}", line[start..end].trim())
}

fn checked_error(error: Option<f64>, name: &str, node: &mut Node) -> Option<f64> {
    match error {
        None => node.fault(FaultKind::Error, format!("{name} is absent, and clients differ on what to use instead")),
        Some(error) if error < 0.0 => node.fault(FaultKind::Error, format!("{name} is negative: {error}")),
        Some(_) => {}
    }
    error
}

struct Converter<'a> {
    context: Context<'a>,
    schema: Schema,
    count: u32,
}

impl Converter<'_> {
    fn node(&mut self, json: TileJson) -> Result<Node> {
        self.context.budget.spend(1)?;
        let mut node = Node::new(Origin::Json(self.count), Volume::Unknown, None);
        self.count += 1;
        node.error = checked_error(json.geometric_error, "geometricError", &mut node);
        node.extras = json.extras;
        node.refine = json.refine.map(|word| refine(&word, &mut node));
        match json.bounding_volume {
            Some(json) => node.volume = volume(&json, "boundingVolume", &mut node),
            None => node.fault(FaultKind::Volume, "there is no boundingVolume"),
        }
        node.request_volume =
            json.viewer_request_volume.map(|json| volume(&json, "viewerRequestVolume", &mut node).into());
        match json.transform.map(|numbers| numbers.exactly::<16>("transform")) {
            Some(Ok(mut columns)) => {
                if [3, 7, 11, 15].map(|i| std::mem::replace(&mut columns[i], f64::from(i == 15)))
                    != [0.0, 0.0, 0.0, 1.0]
                {
                    node.fault(
                        FaultKind::Malformed,
                        "transform does not end its columns in 0, 0, 0, 1; is it row-major?",
                    );
                }
                node.transform = Some(Box::new(Transform::from_column_slice(&columns)));
            }
            Some(Err(message)) => node.fault(FaultKind::Malformed, message),
            None => {}
        }
        let (older_tiling, older_contents) = json
            .extensions
            .map_or((None, None), |extensions| (extensions.implicit_tiling, extensions.multiple_contents));
        let tiling = json.implicit_tiling.or(older_tiling);
        let several = json.contents.or(older_contents.map(|older| older.contents));
        let single = json.content.filter(|_| several.is_none());
        for content in several.into_iter().flatten().chain(single) {
            let volume = content.bounding_volume.map(|json| volume(&json, "content.boundingVolume", &mut node).into());
            match content.uri.or(content.url).map(|text| text.0) {
                None => node.fault(FaultKind::Malformed, "content has no uri"),
                // CesiumJS takes this for a tile without content.
                Some(name) if name.is_empty() => {}
                Some(name) => node.contents.push(Content { uri: uri::resolve(self.context.uri, &name).into(), volume }),
            }
        }
        if let Some(tiling) = tiling {
            if json.children.as_ref().is_some_and(|children| !children.is_empty()) {
                node.fault(FaultKind::Malformed, "a tile with implicit tiling must have no children");
            }
            return implicit::expand(&mut node, &tiling, &self.schema, self.context).map(|()| node);
        }
        let children = json.children.unwrap_or_default();
        node.children.reserve_exact(children.len());
        for child in children {
            node.children.push(self.node(child)?);
        }
        Ok(node)
    }
}

/// CesiumJS takes any word but REPLACE, in any case, for ADD.
fn refine(word: &str, node: &mut Node) -> Refine {
    if word != "REPLACE" && word != "ADD" {
        node.fault(FaultKind::RefineMisspelt, format!("refine is {word:?}; only \"REPLACE\" and \"ADD\" are standard"));
    }
    if word.eq_ignore_ascii_case("REPLACE") { Refine::Replace } else { Refine::Add }
}

fn volume(json: &VolumeJson, name: &str, node: &mut Node) -> Volume {
    let volume = match json {
        VolumeJson { oriented: Some(numbers), .. } => numbers.exactly("box").map(Volume::Box),
        VolumeJson { region: Some(numbers), .. } => numbers.exactly("region").and_then(region),
        VolumeJson { sphere: Some(numbers), .. } => numbers.exactly("sphere").and_then(|sphere: [f64; 4]| {
            if sphere[3] < 0.0 { Err("sphere has a negative radius".into()) } else { Ok(Volume::Sphere(sphere)) }
        }),
        VolumeJson { extensions: Some(_), .. } => {
            node.fault(FaultKind::UnknownVolume, format!("{name} is of a kind that an extension defines"));
            Ok(Volume::Unknown)
        }
        _ => Err("it has no box, region or sphere".into()),
    };
    volume.unwrap_or_else(|flaw| {
        node.fault(FaultKind::Volume, format!("{name}: {flaw}"));
        Volume::Unknown
    })
}

fn region(numbers: [f64; 6]) -> Result<Volume, String> {
    /// Writers round pi.
    const SLACK: f64 = 1e-4;
    let [west, south, east, north, lowest, highest] = numbers;
    if west.abs().max(east.abs()) > PI + SLACK || south.abs().max(north.abs()) > FRAC_PI_2 + SLACK {
        Err("region is off the globe; its angles must be in radians".into())
    } else if south > north {
        Err("region has its south above its north".into())
    } else if lowest > highest {
        Err("region has its lowest height above its highest".into())
    } else {
        Ok(Volume::Region(numbers))
    }
}
